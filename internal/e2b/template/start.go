package template

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/backoff"
	"github.com/berth/berth/internal/shellword"
)

const (
	// startJobKey names the service of a template's start command.
	startJobKey = "e2b-start"
	// ReadyTimeout bounds the wait for a ready command, as on E2B.
	ReadyTimeout = 10 * time.Minute
	// maxReportedLogBytes is how much of a failed command's output an error has.
	maxReportedLogBytes = 2000
)

// Start runs the start command as a service, unless the sandbox has that already, and waits for the ready command to succeed.
// It does nothing for a template without a start command.
func (s Settings) Start(ctx context.Context, client *berth.Sandbox) error {
	if s.StartCommand == "" {
		return nil
	}
	job, err := client.StartJob(ctx, berth.JobSpec{Text: formatBashCommand(s.StartCommand), Key: startJobKey, Restart: true})
	if err != nil {
		return fmt.Errorf("run the start command: %w", err)
	}
	return waitUntilReady(ctx, client, s.ReadyCommand, func() error { return checkService(ctx, client, job) })
}

func formatBashCommand(text string) string { return "/bin/bash -c " + shellword.Quote(text) }

// waitUntilReady repeats readyCommand until it succeeds. After each failure it calls check, whose error ends the wait.
func waitUntilReady(ctx context.Context, client *berth.Sandbox, readyCommand string, check func() error) (err error) {
	if readyCommand == "" {
		return nil
	}
	command := berth.Command{Text: formatBashCommand(readyCommand), Timeout: ReadyTimeout, MergeStderr: true, MaxOutput: maxReportedLogBytes}
	var result berth.Result
	for range (backoff.Policy{Initial: 10 * time.Millisecond, Max: 250 * time.Millisecond, Timeout: ReadyTimeout}).Attempts(ctx) {
		if result, err = client.Exec(ctx, command); err != nil {
			return fmt.Errorf("run the ready command: %w", err)
		}
		if result.ExitCode == 0 {
			return nil
		}
		if err := check(); err != nil {
			return err
		}
	}
	if ctx.Err() != nil {
		return fmt.Errorf("wait for the ready command: %w", ctx.Err())
	}
	return fmt.Errorf("the ready command still exits with %d after %v: %s", result.ExitCode, ReadyTimeout, result.Stdout.Text)
}

// checkService fails if the service has exited with an error since it was in the state initial.
func checkService(ctx context.Context, client *berth.Sandbox, initial berth.Job) error {
	job, err := client.Job(ctx, initial.ID)
	if err != nil || !job.Restarting && job.Restarts == initial.Restarts {
		return err
	}
	log, err := client.JobLog(ctx, job.ID, max(0, job.LogSize-maxReportedLogBytes), maxReportedLogBytes)
	if err != nil {
		return err
	}
	return fmt.Errorf("the start command failed before the ready command succeeded: %s", strings.TrimSpace(log.Text))
}
