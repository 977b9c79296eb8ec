package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/berth/berth/internal/hermes"
)

func (a *app) newImportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "hermes [DIR]",
		Short: "Copy settings, profiles, sandbox files and boards from Hermes Agent",
		Long: `Copy settings, profiles, sandbox files and boards from a Hermes Agent's home: DIR,
else HERMES_HOME, else ~/.hermes. Nothing there is changed, and nothing that Berth
has is overwritten, so it is safe to run again.

It copies each profile's config.yaml, .env and credential files with mode 600, and keeps an
existing file unless that has only comments. It unsets sandbox_dir, a cwd under the local
backend, and an API_SERVER_PORT that another profile has too. Boards keep their task ids and
history, and a running task is queued again. An unfinished task's scratch files become a dir:
workspace.

The active profile stays active. The backend local, or an unsupported one, becomes auto.
sandboxes/docker/TASK/workspace and home become /workspace and /root of --task TASK, on
native or a local engine. A worktree task keeps its repository and branch.

It skips files that only root can read, containers and their packages, other backends'
sandboxes, attachments, chat subscriptions, archived boards, and the agent's own state,
such as skills, memories and auth.json. After a partial failure, the exit code is 125.`,
		Example: "  berth import hermes\n  BERTH_HOME=/tmp/trial berth import hermes   # to see what it would do",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			report, err := hermes.Import(cmd.Context(), append(args, "")[0], "")
			if err == nil {
				err = a.printImport(report)
			}
			if err == nil && len(report.Failed) > 0 {
				a.printNotices("some items failed to import; fix the errors, and import again")
				return exitCode(exitBerthFailed)
			}
			return err
		},
	}
	a.addJSONFlag(cmd)
	return newParentCommand("import", "Import another tool's settings and data", cmd)
}

func (a *app) printImport(r hermes.Report) error {
	if a.json {
		return a.printJSON(r)
	}
	_, err := fmt.Fprintf(a.stdout, "From %s\n", escapeControls(r.Source))
	for _, part := range []struct {
		title string
		items []hermes.Item
	}{{"Copied", r.Copied}, {"Changed", r.Changed}, {"Not carried over", r.Left}, {"Check", r.Advice}, {"Failed", r.Failed}} {
		var rows [][]string
		for _, item := range part.items {
			rows = append(rows, []string{"  " + item.Path, item.Note})
		}
		if len(rows) > 0 && err == nil {
			_, _ = fmt.Fprintf(a.stdout, "\n%s:\n", part.title)
			err = a.printTable(rows)
		}
	}
	return err
}
