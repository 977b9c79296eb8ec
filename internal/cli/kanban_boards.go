package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/kanban/dispatch"
	"github.com/berth/berth/internal/manager"
)

func (k *boardApp) newBoardsVerb() *cobra.Command {
	list := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List the boards", Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
		if k.name != "" {
			return newConflictError(cmd, "--board", "a list of all boards")
		}
		return k.listBoards(cmd.Context())
	}}
	k.addJSONFlag(list)
	importVerb := k.newVerb("import FILE", "Add exported records to the board; - is stdin", cobra.ExactArgs(1), k.importBoard)
	addDetails(importVerb, "It reads the whole file into memory, and adds nothing if a record is past a limit.")
	return newParentCommand("boards", "Manage boards",
		list, k.newCreateBoardVerb(), k.newRemoveBoardVerb(),
		k.newBoardVerb("show [BOARD]", "Describe a board", cobra.MaximumNArgs(1), func(context.Context, []string) error { return nil }),
		k.newBoardVerb("switch BOARD", "Make a board the current one", cobra.ExactArgs(1), func(context.Context, []string) error {
			return k.board.MakeCurrent()
		}),
		k.newBoardVerb("rename BOARD NAME", "Change a board's display name", cobra.ExactArgs(2), func(ctx context.Context, args []string) error {
			return k.board.SetSetting(ctx, kanban.SettingName, args[1])
		}),
		k.newBoardVerb("set-default-workdir BOARD [PATH]", "Set the repository of worktree tasks that name none", cobra.RangeArgs(1, 2),
			func(ctx context.Context, args []string) error {
				return k.setWorkdir(ctx, cmp.Or(args[1:]...))
			}),
		k.withBoardArgument(k.newVerb("export [BOARD]", "Print a board's records as JSON", cobra.MaximumNArgs(1),
			func(ctx context.Context, _ []string) error {
				contents, err := k.board.Export(ctx)
				if err != nil {
					return err
				}
				return k.printJSON(contents)
			})),
		importVerb,
	)
}

// withBoardArgument makes a verb's first argument, if it has one, choose the board.
func (k *boardApp) withBoardArgument(cmd *cobra.Command) *cobra.Command {
	cmd.PreRunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return nil
		}
		if k.name != "" && k.name != args[0] {
			return newConflictError(cmd, "--board", "another board as the argument")
		}
		k.name = args[0]
		return nil
	}
	return cmd
}

// newBoardVerb does something to the named board, and then describes it.
func (k *boardApp) newBoardVerb(use, short string, args cobra.PositionalArgs, act func(context.Context, []string) error) *cobra.Command {
	return k.withBoardArgument(k.newVerb(use, short, args, func(ctx context.Context, args []string) error {
		if err := act(ctx, args); err != nil {
			return err
		}
		info := describeBoard(ctx, k.board.Location)
		if k.json {
			return k.printJSON(info)
		}
		return k.printBoards([]boardInfo{info})
	}))
}

func (k *boardApp) setWorkdir(ctx context.Context, path string) (err error) {
	if path != "" {
		if path, err = manager.ResolveHostPath(path); err != nil {
			return err
		}
	}
	return k.board.SetSetting(ctx, kanban.SettingWorkdir, path)
}

type boardInfo struct {
	Slug           string                `json:"slug"`
	Name           string                `json:"name"`
	Description    string                `json:"description"`
	DefaultWorkdir string                `json:"default_workdir"`
	Path           string                `json:"db_path"`
	Current        bool                  `json:"is_current"`
	Counts         map[kanban.Status]int `json:"counts"`
	Total          int                   `json:"total"`
	// Error is why the board cannot be read.
	Error string `json:"error,omitempty"`
}

func describeBoard(ctx context.Context, location kanban.Location) boardInfo {
	current, _ := kanban.Locate(location.Root, "")
	info := boardInfo{Slug: location.Slug, Path: location.Path(), Current: current == location}
	b, err := kanban.Open(location.Root, location.Slug)
	if err == nil {
		defer func() { _ = b.Close() }()
		dispatch.ReconcileBoard(ctx, b, nil)
		stats, statsErr := b.Stats(ctx)
		info.Counts = stats.ByStatus
		err = b.View(ctx, func(tx *kanban.Tx) error {
			info.Name = tx.GetSetting(kanban.SettingName)
			info.Description = tx.GetSetting(kanban.SettingDescription)
			info.DefaultWorkdir = tx.GetSetting(kanban.SettingWorkdir)
			return nil
		})
		err = cmp.Or(statsErr, err)
	}
	for _, n := range info.Counts {
		info.Total += n
	}
	if err != nil {
		info.Error = err.Error()
	}
	return info
}

func (k *boardApp) listBoards(ctx context.Context) error {
	home, err := k.resolveHome()
	if err != nil {
		return err
	}
	slugs, err := kanban.ListBoards(home.Root)
	if err != nil {
		return err
	}
	var infos []boardInfo
	for _, slug := range slugs {
		infos = append(infos, describeBoard(ctx, kanban.Location{Root: home.Root, Slug: slug}))
	}
	if k.json {
		return k.printJSON(infos)
	}
	return k.printBoards(infos)
}

func (k *boardApp) printBoards(infos []boardInfo) error {
	rows := [][]string{{"BOARD", "TASKS", "RUNNING", "NAME", "WORKDIR"}}
	for _, b := range infos {
		if b.Current {
			b.Slug += " *"
		}
		row := []string{b.Slug, strconv.Itoa(b.Total), strconv.Itoa(b.Counts[kanban.Running]), cmp.Or(b.Name, "-"), cmp.Or(b.DefaultWorkdir, "-")}
		if b.Error != "" {
			k.printNotices(b.Error)
			copy(row[1:], []string{"?", "?"})
		}
		rows = append(rows, row)
	}
	return k.printTable(rows)
}

func (k *boardApp) newCreateBoardVerb() *cobra.Command {
	var name, description, workdir string
	var switchTo bool
	const short = "Make a board, unless it exists"
	cmd := k.newBoardVerb("create BOARD", short, cobra.ExactArgs(1), func(ctx context.Context, _ []string) (err error) {
		for setting, value := range map[string]string{kanban.SettingName: name, kanban.SettingDescription: description} {
			if value != "" {
				err = cmp.Or(err, k.board.SetSetting(ctx, setting, value))
			}
		}
		if workdir != "" && err == nil {
			err = k.setWorkdir(ctx, workdir)
		}
		if switchTo && err == nil {
			err = k.board.MakeCurrent()
		}
		return err
	})
	describe := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if home, err := k.resolveHome(); err == nil && len(args) == 1 {
			b, err := kanban.Create(home.Root, args[0])
			if err != nil {
				return err
			}
			defer func() { _ = b.Close() }()
		}
		return describe(cmd, args)
	}
	f := cmd.Flags()
	f.StringVar(&name, "name", "", "the board's display name")
	f.StringVar(&description, "description", "", "the board's description")
	f.StringVar(&workdir, "default-workdir", "", "the repository of worktree tasks that name none")
	f.BoolVar(&switchTo, "switch", false, "make it the current board")
	return cmd
}

func (k *boardApp) newRemoveBoardVerb() *cobra.Command {
	var deletesRecords bool
	var confirm *confirmation
	cmd := k.withBoardArgument(k.newVerb("rm BOARD", "Archive or delete a board", cobra.ExactArgs(1),
		func(ctx context.Context, _ []string) error {
			d, err := k.newDispatcher()
			if err != nil {
				return err
			}
			description := "delete the sandboxes and workspaces of board " + k.board.Slug
			if deletesRecords {
				description += ", with its tasks and logs"
			}
			archiveDir, err := d.ArchiveBoard(ctx, func(taskIDs []string) error {
				if !deletesRecords && len(taskIDs) == 0 {
					return nil
				}
				return confirm.confirmTaskDeletion(ctx, d, description, taskIDs)
			})
			switch {
			case err != nil:
				return err
			case deletesRecords:
				if err := fstree.Remove(archiveDir); err != nil {
					return fmt.Errorf("delete the archived board: %w", err)
				}
				return k.printResult(map[string]string{"deleted": k.board.Slug}, "deleted board %s", k.board.Slug)
			}
			return k.printResult(map[string]string{"archived": k.board.Slug, "path": archiveDir}, "moved board %s to %s", k.board.Slug, archiveDir)
		}))
	confirm = k.addYesFlag(cmd)
	cmd.Flags().BoolVar(&deletesRecords, "delete", false, "delete its tasks and logs too")
	return cmd
}

func (k *boardApp) importBoard(ctx context.Context, args []string) (err error) {
	in := k.stdin
	if args[0] != "-" {
		if in, err = os.Open(args[0]); err != nil {
			return err
		}
		defer func() { _ = in.Close() }()
	}
	text, err := io.ReadAll(transform.NewReader(in, unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return err
	}
	var contents kanban.Contents
	if err := json.Unmarshal(text, &contents); err != nil || contents.Version == 0 {
		return fmt.Errorf("%s is not what `berth kanban boards export` prints: %w", args[0], cmp.Or(err, os.ErrInvalid))
	}
	report, err := k.board.Import(ctx, contents)
	if err != nil {
		return err
	}
	k.printNotices(report.Notes...)
	return k.printResult(report, "added %d tasks; %d were there already", report.Added, report.Existing)
}
