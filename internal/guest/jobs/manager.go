// Package jobs runs commands that belong to the sandbox, and keeps their logs
// and exit codes on disk.
//
// A service is a job with a definition and a shell checkpoint in the state directory, so snapshots include it without the host's
// help, and each boot restarts it.
package jobs

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/berth/berth/internal/guest/shell"
	"github.com/berth/berth/internal/wire"
)

const (
	idPrefix = "proc_"
	// maxCommandLength is how much of a job's text its record holds.
	maxCommandLength = 500
)

// Config is what jobs need from the guest.
type Config struct {
	Shells *shell.Manager
	// Dir holds the records and logs, and ServiceDir what starts services. Both outlive the guest.
	Dir, ServiceDir string
	// User is wire.Job.User.
	User string
	// Context ends when the guest stops.
	Context context.Context
	// WaitUntilReleased blocks while the host holds the sandbox, and no service may start.
	WaitUntilReleased func(context.Context)
	// WatchRefusals returns a function that lists the connections that the proxy has refused meanwhile.
	WatchRefusals func() func() []string
}

// Manager holds one user's jobs.
type Manager struct {
	Config
	// startLock is held while a job starts, so that a key starts only one.
	startLock chan struct{}

	mu     sync.Mutex
	loaded bool
	jobs   []*job // the oldest first
	// services are the jobs that have a definition.
	services []*job
	// endedEphemeral are in the order of their ends.
	endedEphemeral []*job
	// formatErr is set if some records need a later Berth. Their keys are unknown, so no job may start.
	formatErr error
}

// Register answers the methods of jobs. Those of earlier guests are read on first use.
func Register(h wire.Handlers, config Config) *Manager {
	m := &Manager{Config: config, startLock: make(chan struct{}, 1)}
	wire.JobStart.Handle(h, func(ctx context.Context, req wire.JobStartRequest, _ *wire.Stream) (wire.JobStartResult, error) {
		return m.startJob(ctx, req, nil, nil)
	})
	wire.JobAttach.Handle(h, m.attachTerminal)
	wire.JobStream.Handle(h, m.streamOutput)
	wire.JobSignal.Handle(h, m.sendSignal)
	wire.JobResize.Handle(h, m.resizeTerminal)
	handleJobMethod(h, m, wire.JobProgram, func(_ context.Context, j *job, _ *wire.Stream) (wire.JobProgramResult, error) {
		if len(j.args) == 0 {
			return wire.JobProgramResult{}, wire.Errorf(wire.NotFound, "job %s was not started with args since the sandbox's boot", j.info.ID)
		}
		return wire.JobProgramResult{Args: j.args, Env: j.env}, nil
	})
	wire.JobList.Handle(h, func(context.Context, wire.None, *wire.Stream) ([]wire.Job, error) {
		defer m.lock()()
		return snapshotJobs(m.jobs), m.formatErr
	})
	wire.JobLog.Handle(h, func(ctx context.Context, req wire.JobLogRequest, stream *wire.Stream) (wire.JobLogResult, error) {
		j, err := m.findJob(req.JobRef)
		if err != nil {
			return wire.JobLogResult{}, err
		}
		return j.sendLog(ctx, req, stream)
	})
	handleJobMethod(h, m, wire.JobGet, func(_ context.Context, j *job, _ *wire.Stream) (wire.Job, error) { return j.snapshot(), nil })
	handleJobMethod(h, m, wire.JobWait, func(ctx context.Context, j *job, _ *wire.Stream) (wire.Job, error) { return j.wait(ctx) })
	handleJobMethod(h, m, wire.JobKill, func(ctx context.Context, j *job, _ *wire.Stream) (wire.Job, error) {
		if j.service != nil {
			if err := m.disableService(j); err != nil {
				return wire.Job{}, err
			}
		}
		j.kill(false)
		return j.wait(ctx)
	})
	handleJobMethod(h, m, wire.JobWrite, writeInput)
	handleJobMethod(h, m, wire.JobCloseInput, func(ctx context.Context, j *job, _ *wire.Stream) (wire.None, error) {
		return wire.None{}, j.withInputLock(ctx, func() error { return j.closeInput(ctx) })
	})
	return m
}

// GetJob returns the job that ref names.
func (m *Manager) GetJob(ref wire.JobRef) (wire.Job, error) {
	j, err := m.findJob(ref)
	if err != nil {
		return wire.Job{}, err
	}
	return j.snapshot(), nil
}

// NewAmbiguousIDError reports that prefix starts two ids.
func NewAmbiguousIDError(prefix, firstID, secondID string) error {
	return wire.Errorf(wire.Invalid, "the id prefix %q matches both %s and %s; use a longer prefix", prefix, firstID, secondID)
}

// handleJobMethod answers a method that names a job.
func handleJobMethod[Res any](
	h wire.Handlers, m *Manager, method wire.Method[wire.JobRef, Res], fn func(context.Context, *job, *wire.Stream) (Res, error),
) {
	method.Handle(h, func(ctx context.Context, ref wire.JobRef, stream *wire.Stream) (res Res, err error) {
		j, err := m.findJob(ref)
		if err != nil {
			return res, err
		}
		return fn(ctx, j, stream)
	})
}

func writeInput(ctx context.Context, j *job, stream *wire.Stream) (wire.None, error) {
	// Receiving ignores cancellation and the job's exit, so it returns only when the call ends.
	result := make(chan error, 1)
	pass := wire.WithRecover(func() error {
		for {
			_, p, err := stream.Recv()
			if errors.Is(err, io.EOF) {
				return nil
			}
			if err == nil {
				err = j.withInputLock(ctx, func() error { return j.writeInput(ctx, p) })
			}
			if err != nil {
				return err
			}
		}
	})
	go func() { result <- pass() }()
	select {
	case err := <-result:
		return wire.None{}, err
	case <-ctx.Done():
		return wire.None{}, ctx.Err()
	}
}

func (m *Manager) lock() (unlock func()) {
	m.mu.Lock()
	if !m.loaded {
		_ = m.Shells.Gate.Do(context.Background(), func() error {
			m.jobs, m.formatErr = loadJobs(m.Dir, m.Shells.Gate)
			m.loaded = true
			return nil
		})
	}
	return m.mu.Unlock
}

func (m *Manager) findJob(ref wire.JobRef) (*job, error) {
	defer m.lock()()
	if ref.IsSelector() {
		return m.findBySelector(ref)
	}
	var found *job
	prefix := idPrefix + strings.TrimPrefix(ref.ID, idPrefix)
	for _, j := range slices.Backward(m.jobs) { // a killed service may have the key of a newer job
		switch {
		case ref.Key != "" && j.info.Key == ref.Key:
			return j, nil
		case ref.Key != "" || prefix == idPrefix || !strings.HasPrefix(j.info.ID, prefix):
		case found != nil:
			return nil, NewAmbiguousIDError(ref.ID, j.info.ID, found.info.ID)
		default:
			found = j
		}
	}
	switch {
	case found != nil:
		return found, nil
	case m.formatErr != nil:
		return nil, m.formatErr
	case ref.Key != "":
		return nil, wire.Errorf(wire.NotFound, "no job has the key %.80q", ref.Key)
	}
	return nil, wire.Errorf(wire.NotFound, "there is no job %.80q; list the jobs to see their ids", ref.ID)
}

// HoldsKey reports whether job prevents the start of another with its key. Killing a service releases the key, so that it can be replaced.
func HoldsKey(job wire.Job) bool { return !job.Restart || job.State != wire.JobKilled }

// startJob answers wire.JobStart. With a console, the job is attachable. onCreate, if set, gets the job before its output is read.
func (m *Manager) startJob(
	ctx context.Context, req wire.JobStartRequest, console *console, onCreate func(*job),
) (res wire.JobStartResult, err error) {
	if len(req.Key) > wire.MaxJobKey {
		return res, wire.Errorf(wire.TooLarge, "the job's key is %d bytes, and the limit is %d", len(req.Key), wire.MaxJobKey)
	}
	if err := validateService(req); err != nil {
		return res, err
	}
	if err := validateProgram(req); err != nil {
		return res, err
	}
	select {
	case m.startLock <- struct{}{}:
		defer func() { <-m.startLock }()
	case <-ctx.Done():
		return res, ctx.Err()
	}
	if j, err := m.findJob(wire.JobRef{Key: req.Key}); j != nil && HoldsKey(j.snapshot()) {
		return wire.JobStartResult{Job: j.snapshot(), Found: true}, nil
	} else if errors.Is(err, wire.Unsupported) {
		return res, err
	}

	var template shell.Template
	if len(req.Args) == 0 {
		if template, err = m.Shells.CaptureTemplate(ctx, req.Shell); err != nil {
			return res, err
		}
	}
	first, err := m.launchProcess(req, template, console)
	if err != nil {
		return res, err
	}
	j := m.newJob(req, first)
	res.Notices = first.process.Notices
	if req.Restart {
		template.Notices = nil // the caller gets them
		res.Notices = append(res.Notices, m.defineService(j, req, template)...)
	}
	// The record is written first, so that a later guest finds every running job.
	if err := j.withDiskAccess(func() error { return m.saveNewJob(j) }); err != nil {
		first.abort()
		_ = os.RemoveAll(j.log.dir)
		_ = m.deleteService(j.info.ID)
		return res, fmt.Errorf("the job was not started, because it cannot be recorded: %w", err)
	}
	if req.Stdin != nil && first.stdio.In != nil {
		j.inputLock <- struct{}{}
		go func(stdin []byte) {
			defer func() { <-j.inputLock }()
			if ctx := context.Background(); j.writeInput(ctx, stdin) == nil {
				_ = j.closeInput(ctx)
			}
		}(req.Stdin)
	}
	if onCreate != nil {
		onCreate(j)
	}
	res.Job = j.snapshot()
	defer m.lock()()
	m.jobs = append(m.jobs, j)
	first.process.Resume()
	if req.Restart {
		m.services = append(m.services, j)
		go m.superviseService(j, first)
	} else {
		go m.superviseJob(j, first, req.Timeout)
	}
	return res, nil
}

func (m *Manager) newJob(req wire.JobStartRequest, first *run) *job {
	id := fmt.Sprintf("%s%012x", idPrefix, rand.Uint64()>>16) //nolint:gosec // an id is no secret
	return &job{
		gate: m.Shells.Gate, run: first, input: first.stdio, console: first.console, args: req.Args, env: req.Env,
		inputLock: make(chan struct{}, 1), done: make(chan struct{}), log: log{dir: filepath.Join(m.Dir, id), isInMemory: req.Ephemeral},
		info: wire.Job{
			ID: id, Key: req.Key, Command: m.formatCommand(req), Cwd: first.process.Cwd, PID: first.process.Pid, PTY: req.PTY,
			State: wire.JobRunning, Started: time.Now().UTC(), User: m.User, Restart: req.Restart, Attachable: first.console != nil,
			Tag: req.Tag, Ephemeral: req.Ephemeral, HasArgs: len(req.Args) > 0,
		},
	}
}

func (m *Manager) saveNewJob(j *job) error {
	if j.info.Ephemeral {
		return nil
	}
	if err := os.MkdirAll(j.log.dir, 0o700); err != nil {
		return err
	}
	if err := j.save(); err != nil || j.service == nil {
		return err
	}
	return m.saveService(j.info.ID, j.service)
}

// formatCommand is a job's text as its record holds it.
func (m *Manager) formatCommand(req wire.JobStartRequest) string {
	var masked strings.Builder
	masker := newMaskingWriter(&masked, m.Shells.Vars, req.Env)
	_, _ = masker.Write(req.Text)
	_, _ = masker.Write(bytes.Join(req.Args, []byte(" "))) // quoting could change a secret, so that it is not masked
	_ = masker.Flush()
	if text := masked.String(); len(text) > maxCommandLength {
		return strings.ToValidUTF8(text[:maxCommandLength], "") + "..."
	}
	return masked.String()
}
