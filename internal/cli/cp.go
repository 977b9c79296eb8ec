package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/humanize"
)

// progressInterval is how long a copy runs before its progress shows, and between updates.
const progressInterval = 200 * time.Millisecond

func (a *app) newCpCommand() *cobra.Command {
	var o berth.FileOptions
	cmd := &cobra.Command{
		Use:   "cp [flags] SRC... DST",
		Short: "Copy files and directories to or from the sandbox",
		Long: `Copy files and directories to or from the sandbox, creating it if necessary.

Write the sandbox's side as :PATH. A relative path starts in the shell's working
directory. As with cp -r, SRC goes into DST if that is a directory or ends with
a slash, and DIR/. stands for what is in DIR. A - is stdin or stdout.

Missing parents of DST are created, and nothing there is deleted. A SRC that is
a symlink is followed. Devices and sockets are skipped, as are FIFOs on macOS.
An unreadable file or directory that you own is made readable during the copy.
Each file appears atomically, so you can repeat an interrupted copy.

A copy keeps modes, times, holes, user.* extended attributes, and the links and
FIFOs within a tree. It belongs to the user who receives it.`,
		Example: `  berth cp ./project :/workspace
  berth cp . :
  berth cp :dist/app.tar.gz :build.log .
  berth cp :/etc/os-release -`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := checkCopy(args, a.json); err != nil {
				return newUsageError(cmd, "%w", err)
			}
			sources := args[:len(args)-1]
			dst := args[len(args)-1]
			for _, src := range sources {
				if _, err := os.Stat(src); err != nil && isSandboxPath(dst) && src != "-" {
					return err // before a sandbox is made for nothing
				}
			}
			if len(sources) > 1 && dst != ":" && dst != "-" {
				dst = strings.TrimSuffix(dst, "/") + "/"
			}
			options := a.getSharingOptions()
			options.ShareConnection = !isSandboxPath(dst) || !slices.ContainsFunc(sources, isLargeFile)
			s, err := berth.Open(cmd.Context(), options)
			if err != nil {
				return err
			}
			return a.runAndClose(s, func(s *berth.Sandbox) error { return a.copyAll(cmd.Context(), s.Files(o), sources, dst) })
		},
	}
	cmd.Flags().StringVar(&o.Shell, "shell", "", "resolve relative paths against this shell's working directory")
	cmd.Flags().StringVarP(&o.User, "user", "u", "", "read or write in the sandbox as this `user[:group]`")
	a.addJSONFlag(cmd)
	return cmd
}

// isLargeFile reports whether sending the host's file through a shared connection would cost more than opening another.
func isLargeFile(path string) bool {
	const minSize = 256 << 20
	info, err := os.Stat(path)
	return err == nil && info.Size() >= minSize
}

func isSandboxPath(arg string) bool { return strings.HasPrefix(arg, ":") }

func checkCopy(args []string, json bool) error {
	if len(args) < 2 {
		return fmt.Errorf("cp takes SOURCE and DESTINATION, and got %q", args)
	}
	dst := args[len(args)-1]
	for _, src := range args[:len(args)-1] {
		if isSandboxPath(src) == isSandboxPath(dst) || src == "" || dst == "" {
			return fmt.Errorf("one of source %q and destination %q must be a sandbox path, written :PATH, and the other a host path", src, dst)
		}
	}
	if json && dst == "-" {
		return fmt.Errorf("--json cannot be used with the destination %q, since both write to stdout", dst)
	}
	return nil
}

func (a *app) copyAll(ctx context.Context, files berth.Files, sources []string, dst string) error {
	type report struct {
		Path  string `json:"path"`
		Files int64  `json:"files"`
		Bytes int64  `json:"bytes"`
	}
	var reports []report
	for _, src := range sources {
		m := progressMeter{startTime: time.Now()}
		if isTerminal(a.stderr) && src != "-" && dst != "-" {
			m.out = a.stderr
		}
		copied, err := a.copyOne(ctx, files, src, dst, berth.CopyOptions{Progress: m.update})
		m.finish(copied, err)
		if err != nil {
			return err
		}
		reports = append(reports, report(copied))
	}
	if a.json {
		return a.printJSON(reports)
	}
	return nil
}

func (a *app) copyOne(ctx context.Context, files berth.Files, src, dst string, o berth.CopyOptions) (berth.Copied, error) {
	switch {
	case src == "-":
		change, err := files.Write(ctx, dst[1:], a.stdin, berth.WriteOptions{})
		return berth.Copied{Path: change.Path, Files: 1, Bytes: change.Size}, err
	case dst == "-":
		return berth.Copied{}, files.Read(ctx, src[1:], a.stdout, berth.ByteRange{})
	case isSandboxPath(src):
		return files.CopyOut(ctx, src[1:], dst, o)
	}
	return files.CopyIn(ctx, src, dst[1:], o)
}

// progressMeter shows a copy's progress on one line. With no out it shows nothing.
type progressMeter struct {
	out       io.Writer
	startTime time.Time
	// lastDrawOffset is how long after it began the line was last drawn.
	lastDrawOffset time.Duration
}

const clearLine = "\r\x1b[K"

func (m *progressMeter) update(c berth.Copied) {
	if elapsed := time.Since(m.startTime); m.out != nil && elapsed-m.lastDrawOffset >= progressInterval {
		m.lastDrawOffset = elapsed
		_, _ = fmt.Fprintf(m.out, "%s%s, %s/s", clearLine, formatCopied(c), humanize.FormatSize(int64(float64(c.Bytes)/elapsed.Seconds())))
	}
}

func (m *progressMeter) finish(c berth.Copied, err error) {
	if m.out == nil {
		return
	}
	_, _ = io.WriteString(m.out, clearLine)
	if err == nil {
		_, _ = fmt.Fprintf(m.out, "Copied %s to %s\n", formatCopied(c), escapeControls(c.Path))
	}
}

func formatCopied(c berth.Copied) string {
	if c.Files == 1 {
		return humanize.FormatSize(c.Bytes)
	}
	return fmt.Sprintf("%d files, %s", c.Files, humanize.FormatSize(c.Bytes))
}
