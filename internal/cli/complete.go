package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/backend/registry"
	"github.com/berth/berth/internal/kanban"
)

const (
	// maxTaskCompletions bounds the board's tasks that a shell is offered, the newest first.
	maxTaskCompletions = 200
	// completionTimeout is how long the Tab key waits for an engine.
	completionTimeout = 10 * time.Second
)

// addCompletionAndSuggestions has the shell complete names, and an unknown verb lead to the right one.
// A call of a known verb needs neither. No completion starts a sandbox.
func (a *app) addCompletionAndSuggestions(root *cobra.Command) {
	find := func(path ...string) *cobra.Command { cmd, _, _ := root.Find(path); return cmd }
	for verb, words := range map[string][]string{"ls": {"status"}, "rm": {"delete", "destroy"}, "shell": {"ssh"}} {
		find(verb).SuggestFor = words
	}
	_ = root.RegisterFlagCompletionFunc("task", newCompletionFunc(a.listTaskNames))
	_ = find("prune").RegisterFlagCompletionFunc("task", newCompletionFunc(a.listTaskNames))
	_ = root.RegisterFlagCompletionFunc("backend", cobra.FixedCompletions(registry.Default.ListNames(), cobra.ShellCompDirectiveNoFileComp))
	_ = root.RegisterFlagCompletionFunc("profile", func(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
		return completeProfiles(cmd, nil, "")
	})
	_ = find("fork").RegisterFlagCompletionFunc("snapshot", newCompletionFunc(a.listSnapshotNames))
	find("snapshot", "restore").ValidArgsFunction = newCompletionFunc(a.listSnapshotNames)
	find("snapshot", "rm").ValidArgsFunction = newCompletionFunc(a.listSnapshotNames)
	for _, verb := range []string{"pause", "resume", "rm", "stop"} {
		find(verb).ValidArgsFunction = newCompletionFunc(a.listTaskNames)
	}
	completeIDs(find("jobs"), a.listJobIDs)
	completeIDs(find("kanban"), a.listBoardTaskIDs)
}

// completionLister returns names, each with an optional tab and description. On a failure there are none.
type completionLister func(*cobra.Command) []string

func newCompletionFunc(list completionLister) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		cmd.SetContext(ctx)
		// A line holds one name, and some shells expand what they are offered.
		return slices.DeleteFunc(list(cmd), func(line string) bool {
			name, _, _ := strings.Cut(line, "\t")
			return strings.ContainsAny(name, "\n\r`$\\'\"") || name != escapeControls(name)
		}), cobra.ShellCompDirectiveNoFileComp
	}
}

// completeIDs covers the verbs whose first argument is an id.
func completeIDs(parent *cobra.Command, list completionLister) {
	for _, verb := range parent.Commands() {
		if strings.Contains(verb.Use, "ID") || strings.Contains(verb.Use, "PARENT") {
			verb.ValidArgsFunction = newCompletionFunc(list)
		}
	}
}

func formatCompletion(name, text string) string {
	return fmt.Sprintf("%s\t%.60s", name, toSingleLine(text))
}

func (a *app) listTaskNames(cmd *cobra.Command) (names []string) {
	infos, _ := berth.List(cmd.Context(), a.options)
	for _, info := range infos {
		if !info.Private && !strings.Contains(info.Task, "\t") {
			names = append(names, formatCompletion(info.Task, info.Backend+", "+string(info.State)))
		}
	}
	return names
}

func (a *app) listSnapshotNames(cmd *cobra.Command) (names []string) {
	_ = a.withExisting(func(s *berth.Sandbox) error {
		snapshots, err := s.Snapshots(cmd.Context())
		for _, snapshot := range snapshots {
			names = append(names, snapshot.Name)
		}
		return err
	})
	return names
}

func (a *app) listJobIDs(cmd *cobra.Command) (ids []string) {
	a.options.AsIs = true
	_ = a.withExisting(func(s *berth.Sandbox) error {
		if info, err := s.Inspect(cmd.Context()); err != nil || info.State != berth.Running {
			return err
		}
		jobs, err := s.Jobs(cmd.Context())
		for _, job := range jobs {
			ids = append(ids, formatCompletion(job.ID, job.Command))
		}
		return err
	})
	return ids
}

func (a *app) listBoardTaskIDs(cmd *cobra.Command) (ids []string) {
	home, err := a.resolveHome()
	if err != nil {
		return nil
	}
	board, err := kanban.Open(home.Root, cmd.Flag("board").Value.String())
	if err != nil {
		return nil
	}
	defer func() { _ = board.Close() }()
	_ = board.View(cmd.Context(), func(tx *kanban.Tx) error {
		lines, err := tx.ListSummaries(kanban.Filter{Sort: "created-desc", Limit: maxTaskCompletions})
		for _, line := range lines {
			ids = append(ids, formatCompletion(line.ID, line.Title))
		}
		return err
	})
	return ids
}

// rejectTaskArgument refuses an argument, which users of `docker rm NAME` often pass.
func rejectTaskArgument(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	return fmt.Errorf("`%s` takes no argument; to choose a sandbox, pass --task %.80q", cmd.CommandPath(), args[0])
}
