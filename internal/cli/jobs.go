package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/manager"
	"github.com/berth/berth/internal/wire"
)

func (a *app) newJobsCommand() *cobra.Command {
	cmd := newParentCommand("jobs", "Start and manage background jobs",
		a.newJobsStartCommand(), a.newJobsLsCommand(), a.newJobsLogCommand(), a.newJobsWaitCommand(), a.newJobsWriteCommand(),
		a.newJobsKillCommand(), a.newJobsSignalCommand())
	cmd.Long = `Start and manage background jobs.

An ID may be any unique prefix, with or without proc_, or pid:PID. kill sends SIGTERM,
and SIGKILL two seconds later. A log's offsets count from the job's first byte, even after
old output is dropped; "log --json" has next_offset, dropped_bytes and refused_bytes.`
	return cmd
}

func (a *app) newJobsStartCommand() *cobra.Command {
	var spec berth.JobSpec
	var env []string
	var interactive bool
	cmd := &cobra.Command{
		Use:   "start [flags] 'SHELL TEXT' | -- PROGRAM ARG...",
		Short: "Start a job, and print its id",
		Long: `Start a job from the shell's current state, and print its id.

The job belongs to the sandbox, so any later process finds it with its log and
exit code. Its input stays open for ` + "`berth jobs write`" + `. It gets PYTHONUNBUFFERED=1
unless the shell has a value. The terminal of --pty has 30 rows and 120 columns, and
echoes input to the log.

With --restart it is a service: until it is killed, it starts again after a failure,
and whenever the sandbox starts, as after a stop, a reboot, a restore or a fork.
A restart keeps its id, key, log, user, directory and initial shell state, and gets the
current configured variables. Killing it releases its key. It cannot have --timeout or -i.
Before a restart its remaining processes are killed. The delay starts at 100 ms, doubles
up to 30 s, and resets after a run of 10 s. Values from --env are stored with a service,
unless they are secret.`,
		Example: `  id=$(berth jobs start 'python3 -m http.server 8000')
  berth jobs wait --for 'Serving HTTP' $id
  berth jobs start --key build-42 --timeout 1h 'make all'
  berth jobs start --restart 'redis-server'`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if len(args) == 0 {
				return newUsageError(cmd, "a job needs a command")
			}
			spec.Text = buildShellText(args)
			if spec.Env, err = resolveEnvFlags(cmd, env); err != nil {
				return err
			}
			if interactive { // StartJob rejects input past its limit
				if spec.Stdin, err = io.ReadAll(io.LimitReader(a.stdin, wire.MaxCommand+1)); err != nil {
					return err
				}
			}
			return a.withSandbox(cmd.Context(), func(s *berth.Sandbox) error {
				job, err := s.StartJob(cmd.Context(), spec)
				if err != nil {
					return err
				}
				return a.printResult(job, "%s", job.ID)
			})
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&spec.PTY, "pty", false, "run it on a terminal")
	flags.StringVar(&spec.Shell, "shell", "", "start from the state of the shell of this name")
	flags.StringVarP(&spec.Workdir, "workdir", "w", "", "run it in another directory")
	flags.StringVarP(&spec.User, "user", "u", "", userFlagUsage)
	flags.BoolVar(&spec.Restart, "restart", false, "make it a service, which starts again after a failure, stop, restore or fork")
	flags.StringVar(&spec.Key, "key", "", "if a job has this key, print its id and start nothing")
	flags.StringArrayVarP(&env, "env", "e", nil, "set `NAME=value` for this job, or forward NAME from the host")
	flags.Var((*duration)(&spec.Timeout), "timeout", "kill the job after this long")
	flags.BoolVarP(&interactive, "interactive", "i", false, "read stdin, and make that the job's whole input")
	a.addJSONFlag(cmd)
	return cmd
}

func (a *app) newJobsLsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "ls",
		Aliases: []string{"list"},
		Short:   "List the sandbox's jobs",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			a.options.AsIs = true
			return a.withExisting(func(s *berth.Sandbox) error {
				jobs, err := s.Jobs(cmd.Context())
				if err != nil {
					return err
				}
				return a.printJobs(jobs)
			})
		},
	}
	a.addJSONFlag(cmd)
	return cmd
}

func (a *app) printJobs(jobs []berth.Job) error {
	if a.json {
		return a.printJSON(jobs)
	}
	if len(jobs) == 0 {
		a.printNotices("there are no jobs; `berth jobs start` starts one")
		return nil
	}
	return a.printTable(formatJobRows(jobs))
}

// formatJobRows has the columns RESTARTS and USER only if some job is a service, or another user's.
func formatJobRows(jobs []berth.Job) [][]string {
	hasService := slices.ContainsFunc(jobs, func(job berth.Job) bool { return job.Restart })
	hasUser := slices.ContainsFunc(jobs, func(job berth.Job) bool { return job.User != "" })
	formatRow := func(id, state, code, age, restarts, user, command string) []string {
		row := []string{id, state, code, age}
		if hasService {
			row = append(row, restarts)
		}
		if hasUser {
			row = append(row, user)
		}
		return append(row, command)
	}
	rows := [][]string{formatRow("ID", "STATE", "CODE", "AGE", "RESTARTS", "USER", "COMMAND")}
	for _, job := range jobs {
		state := string(job.State)
		if job.Restarting {
			state = "restarting"
		}
		code := "-"
		if job.ExitCode >= 0 {
			code = strconv.Itoa(job.ExitCode)
		}
		restarts := "-"
		if job.Restart {
			restarts = strconv.Itoa(job.Restarts)
		}
		rows = append(rows,
			formatRow(job.ID, state, code, formatAge(job.Started), restarts, cmp.Or(job.User, "-"), fmt.Sprintf("%.80s", job.Command)))
	}
	return rows
}

// jobAction is the body of a verb for the job id. rest holds the further arguments.
type jobAction func(ctx context.Context, s *berth.Sandbox, id string, rest []string) error

// newJobVerb makes a verb whose first argument is a job's id.
func (a *app) newJobVerb(use, short string, maxArgs int, run jobAction) *cobra.Command {
	return &cobra.Command{Use: use, Short: short, RunE: func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 || len(args) > maxArgs {
			return newUsageError(cmd, "expected `berth jobs %s`", use)
		}
		a.options.AsIs = cmd.Name() != "write" // a job that blocks a change of settings can be inspected and killed
		return a.withExisting(func(s *berth.Sandbox) error { return run(cmd.Context(), s, args[0], args[1:]) })
	}}
}

func (a *app) newJobsLogCommand() *cobra.Command {
	var follow bool
	var offset int64
	cmd := a.newJobVerb("log ID", "Print a job's output", 1, func(ctx context.Context, s *berth.Sandbox, id string, _ []string) (err error) {
		var log berth.JobLog
		if follow {
			log, err = s.FollowJob(ctx, id, offset, a.stdout)
		} else {
			log, err = s.JobLog(ctx, id, offset, 0)
		}
		if err != nil {
			return err
		}
		if a.json {
			log = manager.TrimPartialRune(log)
			return a.printJSON(struct {
				berth.Job
				Output string `json:"output"`
				Next   int64  `json:"next_offset"`
			}{log.Job, log.Text, log.Next})
		}
		_, err = io.WriteString(a.stdout, log.Text)
		if log.Skipped > 0 {
			a.printNotices(fmt.Sprintf("%d bytes had been dropped from the log, which keeps only its tail", log.Skipped))
		}
		if log.Job.Refused > 0 {
			a.printNotices(fmt.Sprintf("the log has gaps: %d bytes did not fit on the sandbox's disk", log.Job.Refused))
		}
		return err
	})
	cmd.Aliases = []string{"logs"}
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "follow the log until the job exits")
	cmd.Flags().Int64Var(&offset, "offset", 0, "start at this byte offset; a negative offset counts from the end")
	a.addJSONFlag(cmd)
	cmd.MarkFlagsMutuallyExclusive("follow", "json")
	return cmd
}

func (a *app) newJobsWaitCommand() *cobra.Command {
	var request manager.WaitRequest
	const short = "Wait for a job to end, or to print something"
	cmd := a.newJobVerb("wait ID", short, 1, func(ctx context.Context, s *berth.Sandbox, id string, _ []string) error {
		request.JobID = id
		result, err := manager.WaitForJob(ctx, s, request)
		_, isPatternError := errors.AsType[*manager.PatternError](err)
		switch {
		case isPatternError:
			return fmt.Errorf("--for: %w", err)
		case err != nil:
			return err
		case result.TimedOut:
			a.printNotices(fmt.Sprintf("the wait timed out after %v; the job is still running", request.Timeout))
			return exitCode(berth.ExitTimeout)
		case request.Pattern != "":
			return a.reportJobMatch(result)
		}
		return a.reportJobExit(result.Job)
	})
	cmd.Long = `Wait for a job to end, and exit with its code, or with 125 if the sandbox stopped
while it ran. For a service, the wait continues through restarts.

With --for, print the first line of its log that matches and exit with 0, or with
1 if the job ends without one. After --timeout, exit with 124.`
	cmd.Flags().StringVar(&request.Pattern, "for", "", "wait for a line that matches this `regexp`")
	cmd.Flags().Var((*duration)(&request.Timeout), "timeout", "the timeout of the wait, after which the job keeps running")
	a.addJSONFlag(cmd)
	return cmd
}

func (a *app) reportJobExit(job berth.Job) error {
	if err := a.printIfJSON(job, nil); err != nil {
		return err
	}
	if job.State == berth.JobLost {
		a.printNotices("the sandbox stopped while the job ran, so it has no exit code; its log is kept")
		return exitCode(exitBerthFailed)
	}
	return convertExitCode(job.ExitCode)
}

func (a *app) reportJobMatch(result manager.WaitResult) (err error) {
	if a.json {
		err = a.printJSON(struct {
			berth.Job
			Matched bool   `json:"matched"`
			Line    string `json:"line"`
		}{result.Job, result.Matched, result.Line})
	} else if result.Matched {
		_, err = fmt.Fprintln(a.stdout, result.Line)
	}
	if err != nil || result.Matched {
		return err
	}
	a.printNotices(fmt.Sprintf("the job ended (%s, code %d), and no line matched", result.Job.State, result.Job.ExitCode))
	return exitCode(1)
}

func (a *app) newJobsWriteCommand() *cobra.Command {
	var closeInput bool
	const short = "Send a line, or else stdin, to a job's input"
	cmd := a.newJobVerb("write ID [LINE]", short, 2, func(ctx context.Context, s *berth.Sandbox, id string, line []string) error {
		var input io.Reader = a.stdin
		if len(line) > 0 {
			input = strings.NewReader(line[0] + "\n")
		} else if closeInput && isTerminal(a.stdin) {
			return s.CloseJobInput(ctx, id)
		}
		if err := s.WriteJob(ctx, id, input); err != nil || !closeInput {
			return err
		}
		return s.CloseJobInput(ctx, id)
	})
	cmd.Example = "  berth jobs write $id 'print(6 * 7)'\n  berth jobs write --close $id <data.csv"
	cmd.Flags().BoolVar(&closeInput, "close", false, "close the job's stdin afterwards")
	return cmd
}

func (a *app) newJobsKillCommand() *cobra.Command {
	const short = "End a job, and every process that it started"
	cmd := a.newJobVerb("kill ID", short, 1, func(ctx context.Context, s *berth.Sandbox, id string, _ []string) error {
		return a.printIfJSON(s.KillJob(ctx, id))
	})
	a.addJSONFlag(cmd)
	return cmd
}
