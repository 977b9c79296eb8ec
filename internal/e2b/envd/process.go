package envd

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"strconv"
	"time"

	"connectrpc.com/connect/v2"
	"golang.org/x/sys/unix"

	"github.com/berth/berth"
)

func listProcessMethods() []connect.Method {
	const service = "/process.Process/"
	keepalive := processResponse{processEvent{Keepalive: &emptyMessage{}}}
	return []connect.Method{
		newStreamMethod(service+"Start", keepalive, caller.startProcess),
		newStreamMethod(service+"Connect", keepalive, caller.connectProcess),
		newUnaryMethod(service+"List", caller.listProcesses),
		newUnaryMethod(service+"Update", caller.updateProcess),
		newUnaryMethod(service+"SendInput", caller.sendInput),
		newUnaryMethod(service+"SendSignal", caller.sendSignal),
		newUnaryMethod(service+"CloseStdin", caller.closeStdin),
		{Spec: connect.Spec{Procedure: service + "StreamInput", StreamType: connect.StreamTypeClient}, Handler: streamInput},
	}
}

// startProcess starts an ephemeral job. As in envd, the RPC's deadline kills the process
// alone, even after the client has disconnected, and the process ends when its output does.
func (c caller) startProcess(ctx context.Context, request startRequest, sender *eventSender) error {
	process := request.Process
	spec := berth.JobSpec{
		Args: append([]string{process.Cmd}, process.Args...), Env: process.Envs, Workdir: c.resolvePath(process.Cwd), User: c.user,
		Tag: request.Tag, Ephemeral: true, WaitForOutput: true, KeepDescendants: true,
	}
	if c.user != "" && c.SearchPath != "" {
		spec.Env = map[string]string{"PATH": c.SearchPath}
		maps.Copy(spec.Env, process.Envs)
	}
	if request.PTY != nil {
		spec.PTY = true
		spec.Rows = request.PTY.Size.Rows
		spec.Cols = request.PTY.Size.Cols
	} else if request.Stdin != nil && !*request.Stdin {
		spec.Stdin = []byte{}
	}
	if deadline, hasDeadline := ctx.Deadline(); hasDeadline {
		spec.Timeout = max(time.Until(deadline), time.Nanosecond)
	}
	stream, err := c.Client.StreamNewJob(ctx, spec, berth.StreamOptions{})
	if errors.Is(err, berth.ErrNotFound) || errors.Is(err, berth.ErrFileDenied) { // the program or the working directory
		return connect.NewError(connect.CodeInvalidArgument, c.Client.Mask(err.Error()))
	}
	if err != nil {
		return err
	}
	job, err := sendOutput(stream, sender)
	if err == nil && job.TimedOut {
		err = context.DeadlineExceeded
	}
	if err != nil {
		return err
	}
	return sendEnd(job, sender)
}

func (c caller) connectProcess(ctx context.Context, request processRequest, sender *eventSender) error {
	stream, err := c.Client.StreamJob(ctx, request.getJobID(), berth.StreamOptions{})
	if err != nil {
		return err
	}
	job, err := sendOutput(stream, sender)
	if err != nil {
		return err
	}
	return sendEnd(job, sender)
}

// outputWriter sends each write as a data event.
type outputWriter struct {
	sender   *eventSender
	newEvent func(data []byte) *dataEvent
}

func (w outputWriter) Write(data []byte) (int, error) {
	if err := w.sender.sendEvent(processResponse{processEvent{Data: w.newEvent(data)}}); err != nil {
		return 0, err
	}
	return len(data), nil
}

// sendOutput sends the start event and the data events of stream, which it closes. It returns the job after its end.
func sendOutput(stream *berth.JobStream, sender *eventSender) (berth.Job, error) {
	defer func() { _ = stream.Close() }()
	if err := sender.sendEvent(processResponse{processEvent{Start: &startEvent{PID: stream.Job.PID}}}); err != nil {
		return berth.Job{}, err
	}
	stdout := outputWriter{sender, func(data []byte) *dataEvent { return &dataEvent{Stdout: data} }}
	if stream.Job.PTY {
		stdout.newEvent = func(data []byte) *dataEvent { return &dataEvent{PTY: data} }
	}
	return stream.Copy(stdout, outputWriter{sender, func(data []byte) *dataEvent { return &dataEvent{Stderr: data} }})
}

// sendEnd reports a job's end as envd does, which is in the terms of os.ProcessState.
func sendEnd(job berth.Job, sender *eventSender) error {
	if job.State == berth.JobLost {
		return errSandboxStopped
	}
	end := endEvent{ExitCode: job.ExitCode, Exited: true, Status: "exit status " + strconv.Itoa(job.ExitCode)}
	if job.Signal != "" {
		end = endEvent{ExitCode: -1, Status: "signal: " + unix.SignalNum(job.Signal).String()}
	}
	if end.ExitCode != 0 {
		end.Error = end.Status
	}
	return sender.sendEvent(processResponse{processEvent{End: &end}})
}

func (c caller) listProcesses(ctx context.Context, _ emptyMessage) (response listResponse, err error) {
	jobs, err := c.Client.Jobs(ctx)
	if err != nil {
		return response, err
	}
	for _, job := range jobs {
		if !job.Running() || !job.HasArgs || !job.Ephemeral {
			continue
		}
		program, err := c.Client.GetJobProgram(ctx, job.ID)
		if err != nil && !errors.Is(err, berth.ErrNotFound) {
			return response, err
		}
		if program.Env["PATH"] == c.SearchPath { // startProcess has added it
			delete(program.Env, "PATH")
		}
		if len(program.Args) > 0 {
			config := processConfig{Cmd: program.Args[0], Args: program.Args[1:], Envs: program.Env, Cwd: job.Cwd}
			response.Processes = append(response.Processes, processInfo{Config: config, PID: job.PID, Tag: job.Tag})
		}
	}
	return response, nil
}

// findRunningJob returns the job of the process that request names. For envd, a process that has ended is not found.
func (c caller) findRunningJob(ctx context.Context, request processRequest) (berth.Job, error) {
	job, err := c.Client.Job(ctx, request.getJobID())
	if errors.Is(err, berth.ErrNotFound) || err == nil && !job.Running() {
		return job, newProcessNotFoundError(request)
	}
	return job, err
}

func newProcessNotFoundError(request processRequest) error {
	if request.Process.Tag != "" {
		return connect.Errorf(connect.CodeNotFound, "process with tag %.80q not found", request.Process.Tag)
	}
	return connect.Errorf(connect.CodeNotFound, "process with pid %d not found", request.Process.PID)
}

func (c caller) updateProcess(ctx context.Context, request updateRequest) (response emptyMessage, err error) {
	job, err := c.findRunningJob(ctx, request.processRequest)
	if err != nil || request.PTY == nil {
		return response, err
	}
	return response, c.Client.ResizeJob(ctx, job.ID, request.PTY.Size.Rows, request.PTY.Size.Cols)
}

func (c caller) sendSignal(ctx context.Context, request signalRequest) (response emptyMessage, err error) {
	signal, err := request.getSignal()
	if err != nil {
		return response, err
	}
	_, err = c.Client.SignalJob(ctx, request.getJobID(), signal)
	if errors.Is(err, berth.ErrNotFound) || errors.Is(err, berth.ErrExists) {
		err = newProcessNotFoundError(request.processRequest)
	}
	return response, err
}

func (c caller) closeStdin(ctx context.Context, request processRequest) (response emptyMessage, err error) {
	job, err := c.findRunningJob(ctx, request)
	if err != nil {
		return response, err
	}
	if job.PTY {
		return response, connect.Errorf(connect.CodeFailedPrecondition, "process %d has a PTY; send Ctrl+D (0x04) to end its input", job.PID)
	}
	return response, c.Client.CloseJobInput(ctx, job.ID)
}

func (c caller) sendInput(ctx context.Context, request sendInputRequest) (response emptyMessage, err error) {
	job, err := c.findRunningJob(ctx, request.processRequest)
	if err != nil {
		return response, err
	}
	return response, c.writeInput(ctx, job, request.Input)
}

func (c caller) writeInput(ctx context.Context, job berth.Job, input processInput) error {
	switch {
	case job.PTY && input.Stdin != nil:
		return connect.Errorf(connect.CodeFailedPrecondition, "process %d has a PTY, so its input must be sent as pty, not stdin", job.PID)
	case !job.PTY && input.PTY != nil:
		return connect.Errorf(connect.CodeFailedPrecondition, "process %d has no PTY, so its input must be sent as stdin", job.PID)
	case job.PTY:
		return c.Client.WriteJob(ctx, job.ID, bytes.NewReader(input.PTY))
	}
	return c.Client.WriteJob(ctx, job.ID, bytes.NewReader(input.Stdin))
}

func streamInput(ctx context.Context, _ connect.Spec, stream connect.ServerStream) error {
	c := getRPCCaller(ctx)
	var job berth.Job
	for {
		var request streamInputRequest
		err := stream.Receive(&request)
		switch {
		case errors.Is(err, io.EOF):
			return stream.Send(emptyMessage{})
		case err != nil:
		case request.Start != nil:
			job, err = c.findRunningJob(ctx, *request.Start)
		case request.Data != nil && job.ID == "":
			err = connect.NewError(connect.CodeInvalidArgument, "a start event must precede the first data event")
		case request.Data != nil:
			err = c.writeInput(ctx, job, request.Data.Input)
		}
		if err != nil {
			return err
		}
	}
}
