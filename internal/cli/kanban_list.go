package cli

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth/berth/internal/kanban"
)

func (k *boardApp) newListVerb() *cobra.Command {
	var f kanban.Filter
	var mine bool
	cmd := k.newVerb("list", "List tasks, in the order of dispatch", cobra.NoArgs, func(ctx context.Context, _ []string) error {
		if mine {
			home, _ := k.resolveHome() // newVerb has reported any error
			f.Assignee = home.Profile
		}
		out := bufio.NewWriterSize(k.stdout, 64<<10)
		list := k.listText
		if k.json {
			list = k.listJSON
		}
		if err := k.board.View(ctx, func(tx *kanban.Tx) error { return list(tx, f, out) }); err != nil {
			return err
		}
		return out.Flush()
	})
	cmd.Aliases = []string{"ls"}
	flags := cmd.Flags()
	flags.BoolVar(&mine, "mine", false, "only this profile's tasks")
	flags.StringVar(&f.Assignee, "assignee", "", "only this profile's tasks; none for the unassigned")
	cmd.MarkFlagsMutuallyExclusive("mine", "assignee")
	flags.StringVar((*string)(&f.Status), "status", "", "only tasks with this status")
	flags.StringVar(&f.Tenant, "tenant", "", "only this tenant's tasks")
	flags.StringVar(&f.Search, "search", "", "only tasks with all these words in their id, title, assignee, tenant, branch, body or command")
	flags.BoolVar(&f.Archived, "archived", false, "include archived tasks")
	flags.StringVar(&f.Sort, "sort", "", "priority, priority-desc, created, created-desc, updated, status, assignee or title")
	flags.IntVar(&f.Limit, "limit", 0, "list at most this number of tasks")
	return cmd
}

// listJSON writes one task to a line, and holds only that one in memory.
func (k *boardApp) listJSON(tx *kanban.Tx, f kanban.Filter, out *bufio.Writer) error {
	separator := "[\n"
	err := tx.EachTask(f, func(t *kanban.Task) error {
		line, err := t.AppendJSON(append(out.AvailableBuffer(), separator...))
		separator = ",\n"
		if err == nil {
			_, err = out.Write(line)
		}
		return err
	})
	if separator == "[\n" {
		_ = out.WriteByte('[')
	} else {
		_ = out.WriteByte('\n')
	}
	_, _ = out.WriteString("]\n")
	return err
}

func (k *boardApp) listText(tx *kanban.Tx, f kanban.Filter, out *bufio.Writer) error {
	lines, err := tx.ListSummaries(f)
	if err == nil && len(lines) == 0 {
		k.printNotices("no task matches; `berth kanban create` adds one")
	}
	if len(lines) == 0 {
		return err
	}
	idWidth := len("ID")
	assigneeWidth := len("ASSIGNEE")
	for _, l := range lines {
		idWidth = max(idWidth, len(l.ID))
		assigneeWidth = max(assigneeWidth, len(l.Assignee))
	}
	row := func(cells ...any) {
		_, _ = fmt.Fprintf(out, "%-*s  %-9s  %-*s  %8v  %4s  %s\n",
			idWidth, cells[0], cells[1], assigneeWidth, cells[2], cells[3], cells[4], cells[5])
	}
	row("ID", "STATUS", "ASSIGNEE", "PRIORITY", "AGE", "TITLE")
	for _, l := range lines {
		if l.BlockReason != "" {
			l.Title += fmt.Sprintf("  (%.80s)", l.BlockReason)
		} else if l.HoldUntil > tx.Now {
			l.Title += fmt.Sprintf("  (%s, %v more)", l.HoldReason, time.Duration(l.HoldUntil-tx.Now)*time.Second)
		}
		row(l.ID, l.Status, escapeControls(cmp.Or(l.Assignee, "-")), l.Priority, formatAge(time.Unix(l.CreatedAt, 0)), escapeControls(l.Title))
	}
	return nil
}

func (k *boardApp) newStatsVerb() *cobra.Command {
	return k.newVerb("stats", "Count the tasks by status and assignee", cobra.NoArgs, func(ctx context.Context, _ []string) error {
		s, err := k.board.Stats(ctx)
		if err != nil {
			return err
		}
		if k.json {
			return k.printJSON(s)
		}
		columns := slices.DeleteFunc(slices.Clone(kanban.Statuses), func(s kanban.Status) bool { return s == kanban.Archived })
		rows := [][]string{{"ASSIGNEE"}}
		for _, status := range columns {
			rows[0] = append(rows[0], strings.ToUpper(string(status)))
		}
		add := func(name string, counts map[kanban.Status]int) {
			row := []string{name}
			for _, status := range columns {
				row = append(row, strconv.Itoa(counts[status]))
			}
			rows = append(rows, row)
		}
		for _, name := range slices.Sorted(maps.Keys(s.ByAssignee)) {
			add(name, s.ByAssignee[name])
		}
		add("(all)", s.ByStatus)
		if err := k.printTable(rows); err != nil || s.OldestReadyAgeSeconds == nil {
			return err
		}
		return k.printResult(nil, "The oldest ready task was made %s ago.", formatAge(time.Unix(s.Now-*s.OldestReadyAgeSeconds, 0)))
	})
}
