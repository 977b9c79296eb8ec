package jobs

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/berth/berth/internal/guest/proc"
	"github.com/berth/berth/internal/guest/shell"
	"github.com/berth/berth/internal/wire"
)

// run is one process of a job. Only a service has more than one.
type run struct {
	process *shell.Launched
	stdio   *proc.Stdio
	// console is nil unless the job is attachable.
	console   *console
	newMasker func(io.Writer) *maskingWriter
	// outputs are stdout and any separate stderr. logUntilExit sets them.
	outputs []*runOutput
	// waitsForOutput and keepsDescendants are as in wire.JobStartRequest.
	waitsForOutput, keepsDescendants bool
	// terminating ends when markTerminating is called, after the process has been told to end.
	terminating     context.Context
	markTerminating context.CancelFunc
}

// runOutput leads from one pipe or terminal through writer and masker to the job's log.
type runOutput struct {
	source *proc.Stdio
	writer proc.RecoveringWriter
	masker *maskingWriter
}

// launchProcess starts a process from template, which runs nothing until it is resumed. console may be nil.
func (m *Manager) launchProcess(request wire.JobStartRequest, template shell.Template, console *console) (started *run, err error) {
	launch := shell.Launch{
		Workdir: request.Workdir, Text: request.Text, Env: request.Env,
		Defaults: map[string]string{"PYTHONUNBUFFERED": "1"}, // Python would hold its output back from a pipe, and so from the log
	}
	switch {
	case console != nil:
		launch.Interactive = true
		launch.Defaults = nil
		launch.Env = append([]wire.Variable{{Name: "TERM", Value: []byte(console.term)}}, launch.Env...)
		launch.Stdio, err = proc.OpenTerminal(console.initialSize)
	case request.PTY:
		launch.Env = append([]wire.Variable{{Name: "TERM", Value: []byte("xterm")}}, launch.Env...)
		launch.Stdio, err = proc.OpenTerminal(*cmp.Or(request.Size, &defaultTerminalSize))
	case len(request.Args) > 0:
		// Programs such as rg read an empty pipe in place of their default input, and do not read /dev/null.
		launch.Stdio, err = proc.OpenSeparatePipes(request.Stdin == nil || len(request.Stdin) > 0)
	default:
		launch.Stdio, err = proc.OpenPipes()
	}
	if err != nil {
		return nil, err
	}
	var process *shell.Launched
	if len(request.Args) > 0 {
		process, err = m.Shells.LaunchProgram(request.Args, launch)
	} else {
		process, err = m.Shells.LaunchFrom(template, launch)
	}
	if err != nil {
		launch.Stdio.Close()
		return nil, err
	}
	if console != nil {
		console.stdio = launch.Stdio
		console.pid = process.Pid
	}
	env := request.Env // the closure must not retain the request's text
	started = &run{
		process: process, stdio: launch.Stdio, console: console,
		newMasker:      func(log io.Writer) *maskingWriter { return newMaskingWriter(log, m.Shells.Vars, env) },
		waitsForOutput: request.WaitForOutput && !request.PTY, keepsDescendants: request.KeepDescendants,
	}
	started.terminating, started.markTerminating = context.WithCancel(context.Background())
	return started, nil
}

// abort ends a run that has not been resumed.
func (r *run) abort() {
	r.process.Scope.Terminate(0)
	r.process.Close()
	r.stdio.Close()
}

// logUntilExit copies the process's output to the log and the readers of j, until the process has ended.
func (r *run) logUntilExit(j *job) {
	r.outputs = []*runOutput{{source: r.stdio, masker: r.newMasker(j)}}
	if r.stdio.Stderr != nil {
		r.outputs = append(r.outputs, &runOutput{source: r.stdio.Stderr, masker: r.newMasker(j)})
	}
	r.copyOutputs(func(output *runOutput) {
		channel := wire.Data
		if output.source != r.stdio {
			channel = wire.Stderr
		}
		writers := []io.Writer{broadcastWriter{&j.readers, channel, r.terminating}}
		if r.console != nil {
			writers = append(writers, r.console)
		}
		if r.stdio.Terminal {
			responder, stop := answerQueries(fallbackInput{r.stdio.In, r.console, &j.readers}, r.stdio.GetSize)
			defer stop()
			writers = append(writers, responder)
		}
		output.writer.Output = io.MultiWriter(append(writers, output.masker)...)
		if r.waitsForOutput {
			output.source.CopyUntilEOF(r.terminating, &output.writer)
		}
		output.source.CopyUntilExit(&output.writer, r.process.Child)
		output.writer.Output = output.masker
	})
	for _, output := range r.outputs {
		if output.writer.PanicErr != nil {
			_, _ = fmt.Fprintf(j, "\nberth: the log ends early: %v\n", output.writer.PanicErr)
		}
	}
}

// copyOutputs runs copyOutput for all outputs concurrently, and then flushes each.
func (r *run) copyOutputs(copyOutput func(*runOutput)) {
	copyAndFlush := func(output *runOutput) {
		copyOutput(output)
		if output.writer.PanicErr == nil {
			output.writer.PanicErr = wire.WithRecover(output.masker.Flush)()
		}
	}
	var copiers sync.WaitGroup
	for _, output := range r.outputs[1:] {
		copiers.Go(func() { copyAndFlush(output) })
	}
	copyAndFlush(r.outputs[0])
	copiers.Wait()
}

// drainOutputs logs until every process has closed the outputs.
func (r *run) drainOutputs() {
	r.copyOutputs(func(output *runOutput) { output.source.Copy(&output.writer) })
}

// superviseJob logs the output of a job that is no service, and records its end.
func (m *Manager) superviseJob(j *job, singleRun *run, timeout time.Duration) {
	if timeout > 0 {
		defer time.AfterFunc(timeout, func() { j.kill(true) }).Stop()
	}
	singleRun.logUntilExit(j)
	m.finishRun(j, singleRun)
}

// finishRun records the end of a job's last run. It then continues to log any process that the job has left running.
func (m *Manager) finishRun(j *job, last *run) {
	last.process.Close()
	signal := last.process.GetExitSignal()
	j.mu.Lock()
	j.info.Signal = signal
	j.mu.Unlock()
	m.recordEnd(j, last.process.ExitCode(), last.process.WasStopped())
	if !last.stdio.Terminal {
		_ = last.stdio.In.Close()
	}
	last.drainOutputs()
	last.outputs = nil // the job retains the run
	last.stdio.Close()
	_ = j.withDiskAccess(func() error {
		j.log.close()
		return nil
	})
}

// recordEnd stores how a job has ended. isLost means that the sandbox's stop ended it.
func (m *Manager) recordEnd(j *job, exitCode int, isLost bool) {
	_ = j.withDiskAccess(func() error {
		info := &j.info
		info.State = wire.JobExited
		info.ExitCode = exitCode
		info.Ended = time.Now().UTC()
		info.IsRestarting = false
		switch {
		case j.timedOut:
			info.State = wire.JobKilled
			info.ExitCode = wire.ExitTimeout
			info.TimedOut = true
		case j.killed:
			info.State = wire.JobKilled
		case isLost:
			info.State = wire.JobLost
			info.ExitCode = exitLost
		}
		j.log.close()   // the next write opens it again
		return j.save() // if this fails, the result lasts as long as the guest
	})
	close(j.done)
	if j.info.Ephemeral {
		m.expireEphemeral(j)
	} else {
		m.pruneEnded()
	}
}
