package cli

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/humanize"
	"github.com/berth/berth/internal/manager"
)

// The colours of git's own diff.
const (
	colorBold  = "\x1b[1m"
	colorRed   = "\x1b[31m"
	colorGreen = "\x1b[32m"
	colorCyan  = "\x1b[36m"
	colorReset = "\x1b[m"
)

func (a *app) newDiffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff [PATH...]",
		Short: "Show what a sandbox has changed in its copy of the project",
		Long: `Show the changes, committed or not, that a sandbox created with --copy-cwd has and
that you have not applied, as a patch that "git apply" takes.

On a terminal the patch has colours, unless NO_COLOR is set, and goes through
PAGER, or else less.

Like git, it ignores empty directories, and permissions other than the executable
bit. An unreadable file or directory is skipped with a notice, and never counts
as deleted.

A clone made inside the copy counts as plain files. A worktree made there is omitted
unless you name it as a PATH, and so is a file that your checkout ignores and that
programs on the host run or read automatically.`,
		Example: "  berth diff --task a\n  berth diff --stat\n  berth diff src > changes.patch",
	}
	stat := cmd.Flags().Bool("stat", false, "list the changed files, with their line counts")
	a.addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var diff manager.ProjectDiff
		err := a.withProjectCopy(cmd, args, func(sandbox *berth.Sandbox, paths []string) (err error) {
			diff, err = manager.DiffProject(cmd.Context(), sandbox, paths, !*stat)
			return err
		})
		switch {
		case err != nil:
			return err
		case a.json:
			return a.printJSON(diff)
		case *stat:
			err = a.printChanges(diff.Changes)
		default:
			err = a.printPatch(cmd.Context(), diff.Patch)
		}
		a.warnOfChanges(diff.Changes)
		return err
	}
	return cmd
}

// withProjectCopy runs call on the sandbox that has a copy of the current directory's project, with args as absolute paths.
func (a *app) withProjectCopy(cmd *cobra.Command, args []string, call func(sandbox *berth.Sandbox, paths []string) error) (err error) {
	if a.options, err = manager.SelectProjectCopy(a.options); err != nil {
		return newUsageError(cmd, "%w", err)
	}
	paths := make([]string, len(args))
	for i, arg := range args {
		// The last element may be a link that is itself the change.
		dir, err := config.RealPath(filepath.Dir(filepath.Clean(arg)))
		if err != nil {
			return fmt.Errorf("resolve %s: %w", arg, err)
		}
		paths[i] = filepath.Join(dir, filepath.Base(filepath.Clean(arg)))
	}
	return a.withExisting(func(sandbox *berth.Sandbox) error { return call(sandbox, paths) })
}

// printChanges prints a line for each file, and the totals.
func (a *app) printChanges(changes []berth.ProjectChange) error {
	if len(changes) == 0 {
		return nil
	}
	var rows [][]string
	var addedLines, deletedLines int
	for _, change := range changes {
		row := []string{change.Status, change.Path, fmt.Sprintf("+%d -%d", change.AddedLines, change.DeletedLines)}
		if change.OldPath != "" {
			row[1] = change.OldPath + " -> " + change.Path
		}
		if change.Binary {
			row[2] = "binary"
		}
		rows = append(rows, row)
		addedLines += change.AddedLines
		deletedLines += change.DeletedLines
	}
	if err := a.printTable(rows); err != nil {
		return err
	}
	_, err := fmt.Fprintf(a.stdout, "%s changed, +%d -%d\n", humanize.FormatCount(len(changes), "file"), addedLines, deletedLines)
	return err
}

func (a *app) warnOfChanges(changes []berth.ProjectChange) {
	for _, change := range changes {
		if change.Warning != "" {
			a.printNotices(fmt.Sprintf("warning: review %s, which programs on this machine act on by themselves (%s)", change.Path, change.Warning))
		}
	}
}

// printPatch prints a patch as it is, or on a terminal with colours and through the pager.
func (a *app) printPatch(ctx context.Context, patch string) error {
	if !isTerminal(a.stdout) || patch == "" {
		_, err := io.WriteString(a.stdout, patch)
		return err
	}
	text := formatPatchForTerminal(patch, os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb")
	pager, isSet := os.LookupEnv("PAGER")
	if !isSet {
		pager, _ = exec.LookPath("less")
	}
	if pager == "" {
		_, err := a.stdout.Write(text)
		return err
	}
	// Ctrl-C is the pager's to handle.
	cmd := exec.CommandContext(context.WithoutCancel(ctx), "sh", "-c", pager) //nolint:gosec // it is the user's own setting
	cmd.Env = append(os.Environ(), "LESS="+cmp.Or(os.Getenv("LESS"), "FX")+" -R")
	cmd.Stdin = bytes.NewReader(text)
	cmd.Stdout = a.stdout
	cmd.Stderr = a.stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("run the pager %q: %w", pager, err)
	}
	return nil
}

// formatPatchForTerminal escapes control characters, by which a changed line could hide itself or another.
func formatPatchForTerminal(patch string, hasColor bool) []byte {
	var output bytes.Buffer
	isHeader := true
	for line := range strings.Lines(patch) {
		isHeader = strings.HasPrefix(line, "diff --git ") || isHeader && !strings.HasPrefix(line, "@@")
		color := map[byte]string{'@': colorCyan, '+': colorGreen, '-': colorRed}[line[0]]
		if isHeader {
			color = colorBold
		}
		cells := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		for i, cell := range cells {
			cells[i] = escapeControls(cell)
		}
		text := strings.Join(cells, "\t")
		if hasColor && color != "" {
			text = color + text + colorReset
		}
		output.WriteString(text + "\n")
	}
	return output.Bytes()
}
