package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/manager"
)

// maxPrintedEvents is how many of a task's events show prints as text.
const maxPrintedEvents = 20

func (k *boardApp) newShowVerb() *cobra.Command {
	return k.newVerb("show ID", "Show a task, with its comments, runs and events", cobra.ExactArgs(1),
		func(ctx context.Context, args []string) error {
			d, err := manager.ShowTask(ctx, k.board, args[0])
			if err != nil {
				return err
			}
			if k.json {
				return k.printJSON(d)
			}
			t := d.Task
			rows := [][]string{
				{"Task:", t.ID}, {"Title:", t.Title}, {"Status:", describeStatus(t)}, {"Waiting:", d.WaitingReason},
				{"Assignee:", cmp.Or(t.Assignee, "none")},
				{"Priority:", strconv.Itoa(t.Priority)}, {"Tenant:", t.Tenant},
				{"Workspace:", strings.TrimSpace(t.WorkspaceKind + " " + t.WorkspacePath)},
				{"Repository:", t.Repository}, {"Branch:", t.BranchName}, {"Parents:", strings.Join(d.Parents, " ")},
				{"Children:", strings.Join(d.Children, " ")},
				{"Image:", t.Image}, {"Snapshot:", t.Snapshot},
				{"Created:", formatTime(t.CreatedAt) + " by " + cmp.Or(t.CreatedBy, "someone")}, {"Started:", formatTime(t.StartedAt)},
				{"Completed:", formatTime(t.CompletedAt)},
				{"Heartbeat:", formatTime(t.LastHeartbeatAt)}, {"Last failure:", t.LastFailureError},
			}
			if err := k.printProperties(rows); err != nil {
				return err
			}
			k.printSection("Command", t.Command)
			k.printSection("Body", t.Body)
			k.printSection("Result", cmp.Or(t.Result, d.LatestSummary))
			k.printSection("Changes", d.ChangesError)
			if d.Changes != nil {
				if err := k.printBranchChanges(*d.Changes); err != nil {
					return err
				}
			}
			for _, c := range d.Comments {
				k.printSection(fmt.Sprintf("Comment by %s, %s", c.Author, formatTime(c.CreatedAt)), c.Body)
			}
			if len(d.Runs) > 0 {
				_, _ = fmt.Fprintln(k.stdout)
				err = k.printRuns(d.Runs)
			}
			var events []string
			for _, e := range d.Events[max(len(d.Events)-maxPrintedEvents, 0):] {
				events = append(events, fmt.Sprintf("%s  %s %s", formatTime(e.CreatedAt), e.Kind, e.Payload))
			}
			k.printSection("Events", strings.Join(events, "\n"))
			return err
		})
}

func (k *boardApp) printSection(heading, text string) {
	if text = strings.TrimRight(text, " \n"); text != "" {
		_, _ = fmt.Fprintf(k.stdout, "\n%s:\n", escapeControls(heading))
		printLines(k.stdout, "  ", text)
	}
}

func printLines(out io.Writer, indent, text string) {
	for line := range strings.Lines(text) {
		_, _ = fmt.Fprintln(out, strings.TrimRight(indent+escapeControls(strings.ReplaceAll(strings.TrimRight(line, "\r\n"), "\t", "    ")), " "))
	}
}

func (k *boardApp) newRunsVerb() *cobra.Command {
	return k.newVerb("runs ID", "List a task's attempts", cobra.ExactArgs(1), func(ctx context.Context, args []string) error {
		d, err := k.board.GetDetail(ctx, args[0])
		if err != nil {
			return err
		}
		if k.json {
			return k.printJSON(d.Runs)
		}
		return k.printRuns(d.Runs)
	})
}

func (k *boardApp) printRuns(runs []kanban.Run) error {
	rows := [][]string{{"RUN", "PROFILE", "OUTCOME", "STARTED", "TOOK", "NOTE"}}
	for _, r := range runs {
		elapsed := time.Duration(cmp.Or(r.EndedAt, time.Now().Unix())-r.StartedAt) * time.Second
		rows = append(rows, []string{
			strconv.FormatInt(r.ID, 10), cmp.Or(r.Profile, "-"), cmp.Or(r.Outcome, "running"), formatTime(r.StartedAt), elapsed.String(),
			fmt.Sprintf("%.100s", cmp.Or(r.Error, r.Summary)),
		})
	}
	return k.printTable(rows)
}

func (k *boardApp) newContextVerb() *cobra.Command {
	return k.newVerb("context ID", "Print the description of a task that its worker gets", cobra.ExactArgs(1),
		func(ctx context.Context, args []string) error {
			text, err := k.board.BuildWorkerContext(ctx, args[0])
			if err == nil && k.json {
				return k.printJSON(map[string]string{"context": text})
			}
			printLines(k.stdout, "", text)
			return err
		})
}
