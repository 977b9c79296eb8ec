package jobs

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/guest/environ"
	"github.com/berth/berth/internal/guest/proc"
	"github.com/berth/berth/internal/secret"
	"github.com/berth/berth/internal/wire"
)

// gracePeriod is the time between SIGTERM and SIGKILL.
const gracePeriod = 2 * time.Second

type job struct {
	gate proc.Gate
	// service is nil unless the job is one.
	service *service
	// console is nil unless the job is attachable, and was started by this guest.
	console *console
	// inputLock is held while input is written, and guards input and lineLength.
	inputLock chan struct{}
	// input is the stdio that was last written to.
	input *proc.Stdio
	// lineLength is how many bytes of an unfinished line the terminal holds.
	lineLength int
	// done is closed when the job has ended, and its output and record are on disk.
	done chan struct{}
	// args and env are those of the request, if this guest started the job.
	args    [][]byte
	env     []wire.Variable
	readers readerSet
	// expiry deletes an ephemeral job that has ended. It is guarded by the manager.
	expiry *time.Timer

	// mu is taken inside the gate, and never the other way round.
	mu   sync.Mutex
	info wire.Job // without the log's offsets
	log  log
	// run is the latest, and nil if that was before the guest started.
	run *run
	// killed and timedOut say why the job is being killed.
	killed, timedOut bool
	// logGrew, if anyone waits on it, is closed when the log grows.
	logGrew chan struct{}
}

// withDiskAccess runs fn, which may block on files, with the job locked.
func (j *job) withDiskAccess(fn func() error) error {
	return j.gate.Do(context.Background(), func() error {
		j.mu.Lock()
		defer j.mu.Unlock()
		return fn()
	})
}

func (j *job) snapshot() wire.Job {
	j.mu.Lock()
	defer j.mu.Unlock()
	info := j.describe()
	info.IsAttached = j.console.isAttached()
	return info
}

func (j *job) describe() wire.Job {
	info := j.info
	info.LogStart = j.log.start
	info.LogEnd = j.log.end
	info.LogLost = j.log.lostBytes
	return info
}

// Write appends to the log.
func (j *job) Write(p []byte) (int, error) {
	return len(p), j.withDiskAccess(func() error {
		j.log.append(p)
		if j.logGrew != nil {
			close(j.logGrew)
			j.logGrew = nil
		}
		return nil
	})
}

// maskingWriter hides a job's own secrets, and the configured ones as they change.
type maskingWriter struct {
	*secret.Writer
	vars  *environ.Store
	known *environ.Values
	extra []wire.Variable
}

func newMaskingWriter(w io.Writer, vars *environ.Store, extra []wire.Variable) *maskingWriter {
	known := vars.Current()
	return &maskingWriter{known.MaskedSet(extra...).NewWriter(w), vars, known, extra}
}

func (m *maskingWriter) Write(p []byte) (int, error) {
	if now := m.vars.Current(); now != m.known {
		m.known = now
		m.SetSecrets(now.MaskedSet(m.extra...))
	}
	return m.Writer.Write(p)
}

// kill returns when the job's processes are gone.
func (j *job) kill(timedOut bool) {
	j.mu.Lock()
	j.timedOut = j.timedOut || timedOut && !j.killed
	j.killed = true
	j.mu.Unlock()
	latest := j.getRun()
	if latest == nil {
		return
	}
	defer latest.markTerminating()
	if timedOut && latest.keepsDescendants {
		latest.process.Signal(unix.SIGKILL)
		return
	}
	latest.process.Scope.Terminate(gracePeriod)
}

func (j *job) getRun() *run {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.run
}

func (j *job) isKilled() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.killed
}

func (j *job) wait(ctx context.Context) (wire.Job, error) {
	select {
	case <-j.done:
		return j.snapshot(), nil
	case <-ctx.Done():
		return wire.Job{}, ctx.Err()
	}
}

// withInputLock runs fn with the sole right to write to the job.
func (j *job) withInputLock(ctx context.Context, fn func() error) error {
	select {
	case <-j.done:
		return wire.Errorf(wire.Conflict, "job %s has ended, and takes no input", j.info.ID)
	default:
	}
	select {
	case j.inputLock <- struct{}{}:
		defer func() { <-j.inputLock }()
	case <-ctx.Done():
		return ctx.Err()
	}
	j.mu.Lock()
	latest := j.run
	isRestarting := j.info.IsRestarting
	j.mu.Unlock()
	if isRestarting || latest == nil {
		return wire.Errorf(wire.Conflict, "job %s is restarting, and takes no input until it runs", j.info.ID)
	}
	if latest.stdio != j.input {
		j.input = latest.stdio
		j.lineLength = 0
	}
	if err := fn(); err == nil || ctx.Err() != nil {
		return err
	}
	return wire.Errorf(wire.Conflict, "the input of job %s is closed", j.info.ID)
}

// sendLog writes the part of the log that req asks for.
func (j *job) sendLog(ctx context.Context, req wire.JobLogRequest, w io.Writer) (res wire.JobLogResult, err error) {
	res.Job = j.snapshot()
	res.Next = req.Offset
	if req.Offset < 0 {
		res.Next = max(res.Job.LogStart, res.Job.LogEnd+req.Offset)
	}
	if req.SkipEarlierRuns {
		res.Next = max(res.Next, res.Job.RunOffset)
	}
	res.Next = min(res.Next, res.Job.LogEnd)
	// A reader stops at the end that it first saw, or a busy job would hold it for ever.
	endOffset := res.Job.LogEnd
	shouldWait := req.Follow || req.Await
	for sent := int64(0); ctx.Err() == nil; {
		if shouldWait {
			if res.Job, err = j.waitForOutput(ctx, res.Next); err != nil {
				break
			}
			endOffset = res.Job.LogEnd
			shouldWait = req.Follow && res.Job.State == wire.JobRunning
		}
		remainingBytes := int64(wire.MaxData)
		if req.Limit > 0 {
			remainingBytes = min(remainingBytes, req.Limit-sent)
		}
		if remainingBytes == 0 || res.Next >= endOffset && !shouldWait {
			break
		}
		n, skipped, err := j.copyLogChunk(w, res.Next, remainingBytes, req.Limit <= 0 || sent == 0)
		if err != nil || n+skipped == 0 {
			return res, err
		}
		sent += n
		res.Next += skipped + n
		res.Skipped += skipped
		res.Job.LogEnd = max(res.Job.LogEnd, res.Next)
	}
	return res, nil
}

// waitForOutput returns when the log has grown past offset, or the job has ended.
func (j *job) waitForOutput(ctx context.Context, offset int64) (wire.Job, error) {
	for {
		j.mu.Lock()
		if j.logGrew == nil {
			j.logGrew = make(chan struct{})
		}
		info := j.describe()
		grown := j.logGrew
		j.mu.Unlock()
		if info.LogEnd > offset || info.State != wire.JobRunning {
			return info, nil
		}
		select {
		case <-grown:
		case <-j.done:
		case <-ctx.Done():
			return info, ctx.Err()
		}
	}
}

// copyLogChunk writes one piece of the log. If its start has been dropped, it either
// skips that or writes nothing.
func (j *job) copyLogChunk(w io.Writer, offset, remainingBytes int64, maySkip bool) (n, skipped int64, err error) {
	buf := wire.GetBuffer()
	defer wire.PutBuffer(buf)
	err = j.withDiskAccess(func() error {
		if offset < j.log.start && !maySkip {
			return nil
		}
		if skipped = max(0, j.log.start-offset); offset+skipped == j.log.end {
			return nil
		}
		read, err := j.log.read(buf[:remainingBytes], offset+skipped)
		n = int64(read)
		if errors.Is(err, io.EOF) {
			return wire.Errorf(wire.Failed, "the log of job %s is truncated on disk", j.info.ID)
		}
		return err
	})
	if err == nil {
		_, err = w.Write(buf[:n])
	}
	return n, skipped, err
}
