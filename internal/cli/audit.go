package cli

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/audit"
)

func (a *app) newAuditCommand() *cobra.Command {
	var kinds []string
	var since time.Duration
	var last uint
	known := []string{audit.Command, audit.File, audit.Lifecycle, audit.Network}
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "Show a sandbox's audit log",
		Long: `Show a sandbox's commands, file writes, lifecycle events and refused connections.

The record is kept on the host, with secrets masked, and remains after the sandbox is removed.

Each event has a kind, an action and a subject:

  command    exec, job, terminal, code: the text, recorded before it runs
             input, signal, kill: the job
  file       write, patch, copy (of a tree), mkdir, move, remove, attributes: the path
  lifecycle  create, start, stop, recreate, update, reset, snapshot, restore, fork, remove,
             purge and the like: the backend, settings or snapshot, if any
  network    refuse: the blocked host and port
             allow, deny: the entries of a "berth network" command
             restrict: the entries that an E2B program or Sandbox.Restrict has denied
             inject: the host and port that got a secret

The detail has a command's user or code context, a restriction's exceptions, or an injected
secret's name with the request's method and path.`,
		Example: "  berth audit -n 20\n  berth audit --kind network --since 1d --json",
		Args:    rejectTaskArgument,
		RunE: func(cmd *cobra.Command, _ []string) error {
			for _, kind := range kinds {
				if !slices.Contains(known, kind) {
					return newUsageError(cmd, "--kind %q is none of %s", kind, strings.Join(known, ", "))
				}
			}
			q := berth.AuditQuery{Kinds: kinds, Last: int(min(last, math.MaxInt32))}
			if since > 0 {
				q.Since = time.Now().Add(-since)
			}
			events, err := berth.Audit(a.options, q)
			if err != nil {
				return err
			}
			return a.printAudit(events)
		},
	}
	cmd.Flags().StringSliceVar(&kinds, "kind", nil, "show only these: "+strings.Join(known, ", "))
	cmd.Flags().Var((*duration)(&since), "since", "show only events within this duration, such as 1d")
	cmd.Flags().UintVarP(&last, "last", "n", 0, "show only this number of the latest events")
	a.addJSONFlag(cmd)
	return cmd
}

func (a *app) printAudit(events []berth.AuditEvent) error {
	if a.json {
		return a.printJSON(append([]berth.AuditEvent{}, events...))
	}
	if len(events) == 0 {
		a.printNotices("no matching events have been recorded")
		return nil
	}
	rows := [][]string{{"TIME", "KIND", "ACTION", "CODE", "WHAT"}}
	for _, e := range events {
		code := "-"
		description := e.Subject
		if e.ExitCode != nil {
			code = strconv.Itoa(*e.ExitCode)
		}
		if short := fmt.Sprintf("%.200s", description); short != description {
			description = short + "..."
		}
		for _, note := range []string{e.Detail, e.Error} {
			if note != "" {
				description += " (" + note + ")"
			}
		}
		rows = append(rows, []string{e.Time.Local().Format(time.DateTime), e.Kind, e.Action, code, strings.TrimSpace(description)})
	}
	return a.printTable(rows)
}
