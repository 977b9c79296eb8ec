package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/kanban/dispatch"
	"github.com/berth/berth/internal/kanban/worker"
)

// boardApp is what the kanban verbs share.
type boardApp struct {
	*app
	// name is the --board flag.
	name  string
	board *kanban.Board
}

func (a *app) newKanbanCommand() *cobra.Command {
	k := &boardApp{app: a}
	cmd := newParentCommand("kanban", "Queue tasks on a board, to be done in parallel sandboxes")
	cmd.Long = `Queue tasks on a board, to be done in parallel sandboxes.

The board is --board, else BERTH_KANBAN_BOARD, else the one from "boards switch", else
default. With --json, times are Unix seconds, and unset values are null.

A command with several tasks changes all of them or none. A move that ends a run kills
its worker, and no other worker starts until that one has exited. A task that would
become ready is todo until its parents are done or archived. Without a gateway, any
command that reads the board first records the results of finished workers.`
	cmd.Example = `  berth kanban create 'Run the tests' --assignee default --workspace worktree --command 'make test'
  berth kanban wait --dispatch
  berth kanban list`
	cmd.PersistentFlags().StringVar(&k.name, "board", "", "use this board, not the current one (BERTH_KANBAN_BOARD)")
	group := func(id, title string, verbs ...*cobra.Command) {
		cmd.AddGroup(&cobra.Group{ID: id, Title: title})
		for _, verb := range verbs {
			verb.GroupID = id
			addDetails(verb, kanbanDetails[verb.Name()])
			cmd.AddCommand(verb)
		}
	}
	group("write", "Describe work:",
		k.newCreateVerb(), k.newEditVerb(), k.newAssignVerb(), k.newLinkVerb(), k.newUnlinkVerb(), k.newCommentVerb())
	group("read", "Follow it:", k.newListVerb(), k.newShowVerb(), k.newContextVerb(), k.newRunsVerb(), k.newLogVerb(),
		k.newTailVerb(), k.newWatchVerb(), k.newStatsVerb(), k.newWaitVerb())
	group("move", "Move a task:", k.newClaimVerb(), k.newHeartbeatVerb(), k.newCompleteVerb(), k.newBlockVerb(), k.newScheduleVerb(),
		k.newUnblockVerb(), k.newPromoteVerb(), k.newSpecifyVerb(), k.newRequestReviewVerb(),
		k.newRequestChangesVerb(), k.newReclaimVerb(), k.newReopenVerb(), k.newArchiveVerb())
	group("review", "Review a worktree task:", k.newDiffVerb(), k.newMergeVerb())
	group("run", "Run the board:", k.newDispatchVerb(), k.newGCVerb(), k.newCheckVerb(), k.newBoardsVerb())
	cmd.AddCommand(k.newRunAgentVerb())
	return cmd
}

// verbsWithoutRefresh record finished runs themselves, or use the records as they are stored.
var verbsWithoutRefresh = []string{"dispatch", "wait", "create", "check", "export", "import"}

// newVerb makes a command that runs with the board open, and takes --json.
func (k *boardApp) newVerb(use, short string, args cobra.PositionalArgs,
	run func(ctx context.Context, args []string) error) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, RunE: func(cmd *cobra.Command, provided []string) error {
		if err := args(cmd, provided); err != nil {
			return newUsageError(cmd, "the usage is `%s`", cmd.UseLine())
		}
		home, err := k.resolveHome()
		if err == nil {
			k.board, err = kanban.OpenDurable(home.Root, k.name)
		}
		if err != nil {
			return err
		}
		defer func() { _ = k.board.Close() }()
		if !slices.Contains(verbsWithoutRefresh, cmd.Name()) {
			dispatch.ReconcileBoard(cmd.Context(), k.board, k.newWarningLogger())
		}
		return run(cmd.Context(), provided)
	}}
	k.addJSONFlag(cmd)
	return cmd
}

// getActor is who a change is recorded under.
func (k *boardApp) getActor() string {
	if worker.ReadBinding().Task != "" {
		return config.Getenv("PROFILE")
	}
	return cmp.Or(k.options.Profile, os.Getenv("USER"), "user")
}

func (k *boardApp) newDispatcher() (dispatch.Dispatcher, error) {
	if _, err := k.loadConfig(); err != nil { // another profile's faults only stop that profile's tasks
		return dispatch.Dispatcher{}, err
	}
	return dispatch.New(k.board, k.newWarningLogger())
}

// newWarningLogger is a log that prints what goes wrong, as the other verbs do.
func (k *boardApp) newWarningLogger() *slog.Logger {
	return slog.New(slog.NewTextHandler(noticeWriter{k.app}, &slog.HandlerOptions{Level: slog.LevelWarn, ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
		if attr.Key == slog.TimeKey || attr.Key == slog.LevelKey {
			return slog.Attr{}
		}
		return attr
	}}))
}

type noticeWriter struct{ *app }

func (w noticeWriter) Write(line []byte) (int, error) {
	w.printNotices("warning: " + strings.TrimPrefix(string(line), "msg="))
	return len(line), nil
}

func (k *boardApp) printTaskStatus(t kanban.Task, err error) error {
	if err != nil {
		return err
	}
	return k.printResult(t, "%s is %s", t.ID, describeStatus(t))
}

// describeStatus adds to a status whatever explains it.
func describeStatus(t kanban.Task) string {
	text := string(t.Status)
	if t.Status == kanban.Review {
		text = "in review"
	}
	switch {
	case t.BlockReason != "":
		return text + ": " + t.BlockReason
	case t.HoldUntil > time.Now().Unix():
		return fmt.Sprintf("%s, held until %s (%s)", text, formatTime(t.HoldUntil), t.HoldReason)
	}
	return text
}

func formatTime(seconds int64) string {
	if seconds == 0 {
		return ""
	}
	return time.Unix(seconds, 0).Format(time.DateTime)
}

// readFlagFromStdin reads a flag's text from stdin if it is "-".
func (k *boardApp) readFlagFromStdin(text *string) error {
	if *text != "-" {
		return nil
	}
	const readLimit = 1<<20 + 1 // for the board to refuse
	data, err := io.ReadAll(io.LimitReader(k.stdin, readLimit))
	*text = string(data)
	return err
}

// seconds rounds up, so that a short limit does not become none.
func (d duration) seconds() int64 { return int64((time.Duration(d) + time.Second - 1) / time.Second) }
