package berth

import (
	"context"
	"io"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/audit"
	"github.com/berth/berth/internal/sandbox"
	"github.com/berth/berth/internal/wire"
)

// SelectJobByPID returns an id that names the newest job with this PID, in any call on a job.
func SelectJobByPID(pid int) string { return wire.JobPIDPrefix + strconv.Itoa(pid) }

// SelectJobByTag returns an id that names the newest job with this JobSpec.Tag, in any call on a job.
func SelectJobByTag(tag string) string { return wire.JobTagPrefix + tag }

// StreamOptions adjust StreamJob and StreamNewJob.
type StreamOptions struct {
	// Mask hides secrets in the output, as a job's log does.
	Mask bool
}

// JobStream is the live output of a job. A job has up to 64 at once, and each gets every byte:
// as with a pipe, one that is not read blocks the job's writes. It must be closed.
type JobStream struct {
	// Job is the job when the stream began.
	Job Job

	sandbox *Sandbox
	ctx     context.Context
	call    wire.Call[wire.JobStreamResult]
	// stopCancellation releases ctx.
	stopCancellation func() bool
}

// StreamNewJob is StartJob with a stream of all of the job's output. The job keeps running
// when the stream is closed or ctx ends. spec cannot have Key or Restart.
func (s *Sandbox) StreamNewJob(ctx context.Context, spec JobSpec, o StreamOptions) (stream *JobStream, err error) {
	request, command, err := spec.buildRequest()
	if err != nil {
		return nil, err
	}
	err = s.client.WithCommand(ctx, command, func(session *sandbox.GuestSession, recordResult sandbox.RecordResult) (err error) {
		request.Env = session.OmitSecrets(request.Env)
		stream, err = s.openJobStream(ctx, session, spec.User, wire.JobStreamRequest{Start: &request, Mask: o.Mask})
		var event audit.Event
		if err == nil {
			event.Detail = stream.Job.ID
		}
		recordResult(event, err)
		return err
	})
	return stream, err
}

// StreamJob returns a stream of what a job writes from this moment on. JobLog has what it wrote earlier.
func (s *Sandbox) StreamJob(ctx context.Context, id string, o StreamOptions) (stream *JobStream, err error) {
	err = s.client.WithSession(ctx, func(session *sandbox.GuestSession) (err error) {
		stream, err = s.openJobStream(ctx, session, "", wire.JobStreamRequest{ID: id, Mask: o.Mask})
		return err
	})
	return stream, err
}

func (s *Sandbox) openJobStream(
	ctx context.Context, session *sandbox.GuestSession, user string, request wire.JobStreamRequest,
) (*JobStream, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	call, err := wire.JobStream.WithUser(user).Start(session.Conn, request)
	if err != nil {
		return nil, err
	}
	stream := &JobStream{sandbox: s, ctx: ctx, call: call, stopCancellation: context.AfterFunc(ctx, func() { _ = call.Close() })}
	var job wire.Job
	if err := receiveFirstMessage(call, &job); err != nil {
		_ = stream.Close()
		return nil, preferContextError(ctx, err)
	}
	stream.Job = convertJob(job)
	return stream, nil
}

// Copy writes the output until the job has ended, and returns the job. Only a job with Args and
// no terminal has a stderr of its own; any other writes everything to stdout.
func (s *JobStream) Copy(stdout, stderr io.Writer) (Job, error) {
	for {
		channel, data, err := s.call.Recv()
		if err != nil { // the result tells how the call ended
			break
		}
		writer := stdout
		if channel == wire.Stderr {
			writer = stderr
		}
		if _, err := writer.Write(data); err != nil {
			return Job{}, err
		}
	}
	result, err := s.call.Result()
	if err != nil {
		return Job{}, preferContextError(s.ctx, err)
	}
	s.sandbox.addNotices(result.Notices)
	s.sandbox.client.Auditor.RecordJobEnd(result.Job)
	return convertJob(result.Job), nil
}

// Close ends the stream, and leaves the job running.
func (s *JobStream) Close() error {
	s.stopCancellation()
	return s.call.Close()
}

// SignalJob sends a signal to a running job's own process, and not to its descendants; KillJob ends those too.
// After SIGKILL it waits up to two seconds for the job to end. It fails with ErrExists if the job has ended.
func (s *Sandbox) SignalJob(ctx context.Context, id string, signal syscall.Signal) (Job, error) {
	name := unix.SignalName(signal)
	if name == "" {
		return Job{}, wire.Errorf(wire.Invalid, "there is no signal %d", signal)
	}
	job, err := callMethod(ctx, s, wire.JobSignal, wire.JobSignalRequest{ID: id, Signal: name}, wire.IO{})
	if err == nil {
		s.client.Auditor.Record(audit.Event{Kind: audit.Command, Action: "signal", Subject: job.ID, Detail: name})
	}
	return convertJob(job), err
}

// ResizeJob changes the size of a running job's terminal.
func (s *Sandbox) ResizeJob(ctx context.Context, id string, rows, cols int) error {
	_, err := callMethod(ctx, s, wire.JobResize, wire.JobResizeRequest{ID: id, Size: newTerminalSize(rows, cols)}, wire.IO{})
	return err
}

// JobProgram is what a job with JobSpec.Args was started with. It is not masked.
type JobProgram struct {
	Args []string
	Env  map[string]string
}

// GetJobProgram fails with ErrNotFound unless the job was started with Args since the sandbox last started.
func (s *Sandbox) GetJobProgram(ctx context.Context, id string) (JobProgram, error) {
	result, err := callMethod(ctx, s, wire.JobProgram, wire.JobRef{ID: id}, wire.IO{})
	program := JobProgram{Env: map[string]string{}}
	for _, arg := range result.Args {
		program.Args = append(program.Args, string(arg))
	}
	for _, variable := range result.Env {
		program.Env[variable.Name] = string(variable.Value)
	}
	return program, err
}
