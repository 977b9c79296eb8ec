package jobs

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/wire"
)

const (
	// An ephemeral job is deleted ephemeralRetention after its end, or when maxEndedEphemeral others have ended since.
	ephemeralRetention = 30 * time.Second
	maxEndedEphemeral  = 64
)

// validateProgram checks the fields of request that describe a process.
func validateProgram(request wire.JobStartRequest) error {
	hasArgs := len(request.Args) > 0
	switch {
	case len(request.Tag) > wire.MaxJobKey:
		return wire.Errorf(wire.TooLarge, "the job's tag has %d bytes, and the limit is %d", len(request.Tag), wire.MaxJobKey)
	case hasArgs && (len(request.Text) > 0 || request.Shell != ""):
		return wire.Errorf(wire.Invalid, "a job with args runs without a shell, so it cannot have shell text or a shell's name")
	case request.Restart && (hasArgs || request.Ephemeral || request.Size != nil || request.WaitForOutput):
		return wire.Errorf(wire.Invalid, "a job with restart cannot have args or a terminal size, be ephemeral, or wait for its output")
	case request.Ephemeral && request.Key != "":
		return wire.Errorf(wire.Invalid, "an ephemeral job has no record, so it cannot have a key")
	case request.Size != nil && !request.PTY:
		return wire.Errorf(wire.Invalid, "rows and columns need a job with a terminal")
	}
	return nil
}

// findBySelector returns the newest job of this guest that has the PID or tag in ref. m.mu must be held.
func (m *Manager) findBySelector(ref wire.JobRef) (*job, error) {
	for _, j := range slices.Backward(m.jobs) {
		if j.getRun() != nil && ref.MatchesSelector(j.snapshot()) {
			return j, nil
		}
	}
	return nil, wire.Errorf(wire.NotFound, "no job matches %.80q", ref.ID)
}

// findRunning returns the job that ref names, and its current run.
func (m *Manager) findRunning(ref wire.JobRef) (*job, *run, error) {
	j, err := m.findJob(ref)
	if err != nil {
		return nil, nil, err
	}
	if info := j.snapshot(); info.State != wire.JobRunning || info.IsRestarting {
		return nil, nil, wire.Errorf(wire.Conflict, "job %s has no running process", info.ID)
	}
	return j, j.getRun(), nil
}

// sendSignal answers wire.JobSignal.
func (m *Manager) sendSignal(ctx context.Context, request wire.JobSignalRequest, _ *wire.Stream) (wire.Job, error) {
	signal := unix.SignalNum(request.Signal)
	if signal == 0 {
		return wire.Job{}, wire.Errorf(wire.Invalid, "%.40q is not the name of a signal, such as SIGINT", request.Signal)
	}
	j, current, err := m.findRunning(request.JobRef)
	if err != nil {
		return wire.Job{}, err
	}
	current.process.Signal(signal)
	if signal == unix.SIGKILL || signal == unix.SIGTERM {
		current.markTerminating()
	}
	if signal == unix.SIGKILL && j.service == nil { // the caller expects the job to have ended
		ctx, cancel := context.WithTimeout(ctx, gracePeriod)
		defer cancel()
		_, _ = j.wait(ctx)
	}
	return j.snapshot(), nil
}

// resizeTerminal answers wire.JobResize.
func (m *Manager) resizeTerminal(_ context.Context, request wire.JobResizeRequest, _ *wire.Stream) (wire.Job, error) {
	j, current, err := m.findRunning(request.JobRef)
	if err != nil {
		return wire.Job{}, err
	}
	if !current.stdio.Terminal {
		return wire.Job{}, wire.Errorf(wire.Invalid, "job %s has no terminal to resize", j.info.ID)
	}
	current.stdio.Resize(request.Size)
	return j.snapshot(), nil
}

// expireEphemeral schedules the deletion of an ephemeral job that has ended, and deletes the oldest such job past the limit.
func (m *Manager) expireEphemeral(j *job) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.endedEphemeral = append(m.endedEphemeral, j)
	if len(m.endedEphemeral) > maxEndedEphemeral {
		m.deleteEphemeral(m.endedEphemeral[0])
	}
	j.expiry = time.AfterFunc(ephemeralRetention, func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.deleteEphemeral(j)
	})
}

// deleteEphemeral needs m.mu to be held.
func (m *Manager) deleteEphemeral(j *job) {
	j.expiry.Stop()
	isSame := func(other *job) bool { return other == j }
	m.jobs = slices.DeleteFunc(m.jobs, isSame)
	m.endedEphemeral = slices.DeleteFunc(m.endedEphemeral, isSame)
}
