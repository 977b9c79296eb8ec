package berth

import (
	"context"
	"sync"

	"github.com/berth/berth/internal/audit"
	"github.com/berth/berth/internal/sandbox"
	"github.com/berth/berth/internal/secret"
	"github.com/berth/berth/internal/wire"
)

// StartTerminalJob is OpenTerminal for a job, which runs on when the Terminal is closed or the client has gone.
// AttachJob returns to it. It does not take TerminalOptions.User.
func (s *Sandbox) StartTerminalJob(ctx context.Context, o TerminalOptions) (terminal *Terminal, job Job, err error) {
	if o.User != "" {
		return nil, Job{}, wire.Errorf(wire.Invalid, "an attachable job runs as the sandbox's own user, and User is %.80q", o.User)
	}
	env, err := convertVariables(o.Env)
	if err != nil {
		return nil, Job{}, err
	}
	request := wire.JobAttachRequest{
		Start: &wire.JobStartRequest{Text: []byte(o.Text), Shell: o.Shell, Workdir: o.Workdir},
		Term:  o.Term, Size: newTerminalSize(o.Rows, o.Cols),
	}
	command := sandbox.Command{Action: "job", Text: o.Text, Shell: o.Shell, Workdir: o.Workdir, RejectMasks: true}
	command.Secrets = secret.FromVariables(env)
	err = s.client.WithCommand(ctx, command, func(session *sandbox.GuestSession, recordResult sandbox.RecordResult) (err error) {
		request.Start.Env = session.OmitSecrets(env)
		terminal, job, err = s.attachTerminal(ctx, session, request)
		recordResult(audit.Event{Detail: job.ID}, err)
		return err
	})
	return terminal, job, err
}

// AttachJob returns the terminal of a running job that StartTerminalJob has started. Reading it first gives the recent output,
// and the program is made to redraw. A Terminal that was attached before ends with an error.
func (s *Sandbox) AttachJob(ctx context.Context, id string, rows, cols int) (terminal *Terminal, err error) {
	request := wire.JobAttachRequest{ID: id, Size: newTerminalSize(rows, cols)}
	var job Job
	err = s.client.WithSession(ctx, func(session *sandbox.GuestSession) (err error) {
		terminal, job, err = s.attachTerminal(ctx, session, request)
		return err
	})
	if err == nil {
		s.client.Auditor.Record(audit.Event{Kind: audit.Command, Action: "attach", Subject: job.ID})
	}
	return terminal, err
}

func (s *Sandbox) attachTerminal(
	ctx context.Context, session *sandbox.GuestSession, request wire.JobAttachRequest,
) (*Terminal, Job, error) {
	call, err := wire.JobAttach.Start(session.Conn, request)
	if err != nil {
		return nil, Job{}, err
	}
	stop := context.AfterFunc(ctx, func() { _ = call.Close() })
	stopWatching := session.WatchProxy(ctx)
	terminal := &Terminal{call: call, result: sync.OnceValues(func() (int, error) {
		defer stop()
		defer stopWatching()
		result, err := call.Result()
		s.addNotices(result.Notices)
		return result.ExitCode, preferContextError(ctx, err)
	})}
	var job wire.Job
	if err := receiveFirstMessage(call, &job); err != nil {
		_ = terminal.Close()
		return nil, Job{}, preferContextError(ctx, err)
	}
	return terminal, convertJob(job), nil
}
