package hermes

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/kanban"
)

// importBoards imports every board. Hermes lays its boards out as Berth does.
func (in *importer) importBoards(ctx context.Context) {
	slugs, err := kanban.ListBoards(in.Source)
	in.checkError(kanban.BoardsDir(in.Source), err)
	for _, slug := range slugs {
		if from := (kanban.Location{Root: in.Source, Slug: slug}); pathExists(from.Path()) {
			in.checkError(from.Path(), in.importBoard(ctx, from))
		}
	}
	in.reportUnknown(kanban.BoardsDir(in.Source), slugs, "these are no boards in use:")

	path := filepath.Join(kanban.SharedDir(in.Source), "current")
	name, _ := os.ReadFile(path)
	slug, _ := config.NormalizeSlug("board", string(name))
	if slug != kanban.DefaultBoard && slices.Contains(slugs, slug) && !pathExists(filepath.Join(kanban.SharedDir(in.root), "current")) &&
		in.checkError(path, kanban.Location{Root: in.root, Slug: slug}.MakeCurrent()) {
		in.addItem(&in.Copied, path, "%s is the current board", slug)
	}
}

func (in *importer) importBoard(ctx context.Context, from kanban.Location) error {
	all, err := readDatabase(from.Path())
	if err != nil {
		return err
	}
	board, err := kanban.Create(in.root, from.Slug)
	if err != nil {
		return err
	}
	defer func() { _ = board.Close() }()
	if err := describeBoard(ctx, from, board); err != nil { // first, since a task may take its directory from it
		return err
	}
	contents := all.toContents()
	var added []kanban.Task
	for i, t := range contents.Tasks {
		if _, err := board.Task(ctx, t.ID); err != nil && filepath.IsLocal(t.ID) && filepath.Base(t.ID) == t.ID {
			in.importTaskFiles(ctx, from, board.Location, &contents.Tasks[i])
			added = append(added, t)
		}
	}
	done, err := board.Import(ctx, contents)
	if err != nil {
		return err
	}
	if done.Existing > 0 {
		in.addItem(&in.Left, from.Path(), "%s on board %s already", formatCount(done.Existing, "task is", "tasks are"), from.Slug)
	}
	if done.Added > 0 {
		in.addItem(&in.Copied, from.Path(), "%s to board %s, with links, comments, runs, events and logs",
			formatCount(done.Added, "task", "tasks"), from.Slug)
		in.reviewBoard(from, all, added)
	}
	for _, note := range done.Notes {
		in.addItem(&in.Changed, from.Path(), "%s", note)
	}
	return nil
}

// describeBoard sets what board.json has and the board lacks.
func describeBoard(ctx context.Context, from kanban.Location, board *kanban.Board) error {
	text, err := readIfExists(filepath.Join(kanban.BoardsDir(from.Root), from.Slug, "board.json"))
	var described map[string]any
	_ = json.Unmarshal(text, &described) // Hermes also ignores a damaged one
	for _, name := range []string{kanban.SettingName, kanban.SettingDescription, kanban.SettingWorkdir} {
		value, _ := described[name].(string)
		var has string
		if err == nil {
			err = board.View(ctx, func(tx *kanban.Tx) error { has = tx.GetSetting(name); return nil })
		}
		if err == nil && has == "" && value != "" {
			err = board.SetSetting(ctx, name, value)
		}
	}
	return err
}

// importTaskFiles copies a task's log, and what an unfinished one has in its scratch workspace.
func (in *importer) importTaskFiles(ctx context.Context, from, to kanban.Location, t *kanban.Task) {
	if log := from.LogPath(t.ID); pathExists(log) && in.checkError(log, os.MkdirAll(filepath.Dir(to.LogPath(t.ID)), 0o700)) {
		in.checkError(log, copyFile(log, to.LogPath(t.ID)))
	}
	scratch := from.OwnPath(t.ID)
	copied := filepath.Join(to.Dir(), "workspaces", "hermes-"+t.ID)
	if t.Status.IsFinished() || t.WorkspaceKind != kanban.Scratch || len(in.listDir(scratch)) == 0 {
		return
	}
	if in.checkError(scratch, os.MkdirAll(copied, 0o700)) && in.checkError(scratch, in.copyTree(ctx, scratch, copied)) {
		t.WorkspaceKind = kanban.Dir
		t.WorkspacePath = copied
		in.addItem(&in.Changed, scratch, "%s goes on in a copy of its scratch workspace, dir:%s", t.ID, copied)
	}
}

func (in *importer) reviewBoard(from kanban.Location, all tables, tasks []kanban.Task) {
	for _, table := range [][2]string{{"task_attachments", "attachments"}, {"kanban_notify_subs", "chat subscriptions"}} {
		if n := len(all[table[0]]); n > 0 {
			in.addItem(&in.Left, from.Path(), "Berth has no %s, of which the board has %d", table[1], n)
		}
	}
	var assignees []string
	for _, t := range slices.DeleteFunc(tasks, func(t kanban.Task) bool { return t.Status.IsFinished() }) {
		if t.Assignee != "" && !slices.Contains(assignees, t.Assignee) {
			assignees = append(assignees, t.Assignee)
		}
		if t.WorkspaceKind == kanban.Worktree && t.StartedAt != 0 {
			in.addItem(&in.Advice, from.Path(), "%s gets a clone of its own; commit what Hermes left in its worktree first", t.ID)
		}
		if t.WorkspaceKind == kanban.Dir && fstree.IsWithin(filepath.Clean(t.WorkspacePath), in.Source) {
			in.addItem(&in.Advice, from.Path(), "%s works in %s, which lies in Hermes' home", t.ID, t.WorkspacePath)
		}
	}
	if len(assignees) > 0 {
		in.addItem(&in.Advice, from.Path(), "the open tasks of %s wait for that profile's worker.agent or worker.command; "+
			"stop Hermes' gateway before you set it, or both will do them", strings.Join(assignees, ", "))
	}
}

func formatCount(n int, singular, plural string) string {
	if n == 1 {
		return "1 " + singular
	}
	return fmt.Sprintf("%d %s", n, plural)
}
