package jobs

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth/internal/backoff"
	"github.com/berth/berth/internal/guest/shell"
	"github.com/berth/berth/internal/wire"
)

const (
	// stableRunTime is how long a service's process must run for the next restart delay to be the initial one.
	stableRunTime = 10 * time.Second
	// A PID up to maxSkippedPID is one that a new PID namespace soon assigns again, and a
	// daemon's PID is taken to be at most daemonPIDRange above that of its job's shell.
	maxSkippedPID  = 200
	daemonPIDRange = 64
	// exitTerminated is the exit code of a service that is killed while it has no process.
	exitTerminated = 143
)

var restartBackoff = backoff.Policy{Initial: 100 * time.Millisecond, Max: 30 * time.Second}

// service is the part of a job that restarts it. Only the job's goroutine uses its definition and template.
type service struct {
	// definition is nil for a service from an earlier guest, until it has been loaded with template.
	definition *definition
	template   shell.Template
	// ownSecrets are the job's variables that definition omits.
	ownSecrets []wire.Variable
	// ctx ends when the service is killed, or the guest stops.
	ctx    context.Context
	cancel context.CancelFunc
}

func (m *Manager) newService() *service {
	svc := &service{}
	svc.ctx, svc.cancel = context.WithCancel(m.Context)
	return svc
}

// defineService makes j, whose first process has been launched from template, a service. It returns notices for the caller.
func (m *Manager) defineService(j *job, request wire.JobStartRequest, template shell.Template) (notices []string) {
	defined, ownSecrets := newDefinition(request, j.info.Cwd, m.Shells.Vars.Current())
	j.service = m.newService()
	j.service.definition = &defined
	j.service.template = template
	j.service.ownSecrets = ownSecrets
	for _, variable := range ownSecrets {
		notices = append(notices, fmt.Sprintf("the value of %s is not stored, so after a stop or in a fork the service waits for it; "+
			"`berth create --env %[1]s` forwards it from each caller", variable.Name))
	}
	return notices
}

func validateService(request wire.JobStartRequest) error {
	switch {
	case request.Restart && request.Timeout > 0:
		return wire.Errorf(wire.Invalid, "a job with restart cannot have a timeout; run its command under timeout(1) to limit each run")
	case request.Restart && request.Stdin != nil:
		return wire.Errorf(wire.Invalid, "a job with restart cannot have stdin, which is not stored; redirect its input from a file")
	}
	return nil
}

// StartServices starts the services that earlier guests have defined. It must precede the first call.
func (m *Manager) StartServices() {
	ids := ListServiceIDs(m.ServiceDir)
	if len(ids) == 0 {
		return
	}
	defer m.lock()()
	lastStalePID := 0
	for _, j := range m.jobs {
		if !slices.Contains(ids, j.info.ID) {
			continue
		}
		if j.info.PID <= maxSkippedPID {
			lastStalePID = max(lastStalePID, j.info.PID+daemonPIDRange)
		}
		j.service = m.newService()
		j.done = make(chan struct{})
		j.inputLock = make(chan struct{}, 1)
		j.info.State = wire.JobRunning
		j.info.Ended = time.Time{}
		j.info.IsRestarting = true
		j.info.RunOffset = j.log.end
		m.services = append(m.services, j)
	}
	// A daemon refuses to start while its stale PID file names a live process, which in a new PID namespace could be an idle shell.
	m.Shells.Procs.SkipPIDs(lastStalePID)
	for _, j := range m.services {
		go m.superviseService(j, nil)
	}
}

// ListServicePIDs returns the processes of all services.
func (m *Manager) ListServicePIDs() (pids []int) {
	m.mu.Lock()
	services := slices.Clone(m.services)
	m.mu.Unlock()
	for _, j := range services {
		if latest := j.getRun(); latest != nil {
			pids = append(pids, latest.process.Scope.ListPIDs()...)
		}
	}
	return pids
}

// superviseService runs a service until it is killed, it exits with code 0 or the guest stops. current is its first run, or nil.
func (m *Manager) superviseService(j *job, current *run) {
	var delay time.Duration
	for {
		if current == nil {
			if current = m.restartService(j, delay); current == nil {
				break
			}
		}
		started := time.Now()
		current.logUntilExit(j)
		process := current.process
		if j.isKilled() || process.ExitCode() == 0 && !process.WasStopped() {
			m.finishRun(j, current)
			return
		}
		if time.Since(started) >= stableRunTime {
			delay = 0
		}
		delay = restartBackoff.NextDelay(delay)
		j.cleanUpRun(current, delay)
		current = nil
	}
	if j.isKilled() {
		m.recordEnd(j, exitTerminated, false)
	}
}

// cleanUpRun ends what a failed run has left, which may hold the service's ports and locks.
func (j *job) cleanUpRun(failed *run, delay time.Duration) {
	process := failed.process
	if !process.WasStopped() { // or all processes are being terminated already
		process.Scope.Terminate(gracePeriod)
		failed.copyOutputs(func(output *runOutput) { output.source.CopyUntilExit(&output.writer, process.Child) })
		j.logMessage(fmt.Sprintf("the service exited with code %d, and restarts in %v", process.ExitCode(), delay))
	}
	process.Close()
	_ = j.withDiskAccess(func() error {
		j.info.IsRestarting = true
		j.info.RunOffset = j.log.end
		return nil
	})
	if process.WasStopped() {
		_ = failed.stdio.In.SetWriteDeadline(time.Now())
		failed.drainOutputs() // a process that is shutting down must not get SIGPIPE
	}
	failed.stdio.Close()
}

// restartService launches a service's next process after delay, and retries until that succeeds.
// It returns nil if the service is killed or the guest stops first.
func (m *Manager) restartService(j *job, delay time.Duration) *run {
	var lastFailure string
	for ; backoff.Sleep(j.service.ctx, delay) == nil; delay = restartBackoff.NextDelay(delay) {
		m.WaitUntilReleased(j.service.ctx)
		next, err := m.launchService(j)
		if err == nil {
			return next
		}
		if j.service.ctx.Err() == nil && err.Error() != lastFailure {
			lastFailure = err.Error()
			j.logMessage("the service cannot start yet: " + m.Shells.Vars.Current().MaskedSet().Mask(lastFailure))
		}
	}
	return nil
}

func (m *Manager) launchService(j *job) (*run, error) {
	svc := j.service
	if svc.definition == nil {
		if err := m.Shells.Gate.Do(svc.ctx, func() error { return m.loadService(j.info.ID, svc) }); err != nil {
			return nil, err
		}
	}
	text, env, err := svc.definition.resolvePlaceholders(m.Shells.Vars.Current(), svc.ownSecrets)
	if err != nil {
		return nil, err
	}
	request := wire.JobStartRequest{Text: text, Env: env, Workdir: svc.definition.Cwd, PTY: svc.definition.PTY}
	next, err := m.launchProcess(request, svc.template, nil)
	if err != nil {
		return nil, err
	}
	if len(next.process.Notices) > 0 {
		j.logMessage(strings.Join(next.process.Notices, "; "))
	}
	err = j.withDiskAccess(func() error {
		if err := svc.ctx.Err(); err != nil { // a kill that comes later finds the new scope
			return err
		}
		j.run = next
		j.info.PID = next.process.Pid
		j.info.IsRestarting = false
		j.info.Restarts++
		_ = j.save() // a full disk only loses the count
		return nil
	})
	if err != nil {
		next.abort()
		return nil, err
	}
	next.process.Resume()
	return next, nil
}

// disableService keeps a service from being started again, by this guest or a later one.
func (m *Manager) disableService(j *job) error {
	err := j.withDiskAccess(func() error {
		if err := m.deleteService(j.info.ID); err != nil {
			return err
		}
		j.killed = true
		j.service.cancel()
		if j.info.State != wire.JobExited {
			return nil
		}
		j.info.State = wire.JobKilled
		_ = j.save() // without its definition, the job stays ended whatever its record says
		return nil
	})
	if err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.services = slices.DeleteFunc(m.services, func(other *job) bool { return other == j })
	return nil
}

// logMessage appends a line of Berth's own to the log.
func (j *job) logMessage(message string) { _, _ = fmt.Fprintf(j, "berth: %s\n", message) }
