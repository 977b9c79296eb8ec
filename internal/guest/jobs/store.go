package jobs

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"

	"github.com/berth/berth/internal/guest/proc"
	"github.com/berth/berth/internal/guest/rename"
	"github.com/berth/berth/internal/wire"
)

const (
	recordName = "job.json"
	// recordFormat is the version of the records that this code writes.
	recordFormat = 1
	// recordPadding is what a running job's record keeps free for how the job ends.
	recordPadding = 256
	// exitLost is the exit code of a lost job.
	exitLost = -1

	// Past these bounds, the jobs that ended first lose their logs or are deleted.
	maxEnded     = 2000
	maxEndedLogs = 512 << 20
)

// record is a job on disk.
type record struct {
	Format int `json:"format"`
	wire.Job
}

func (j *job) save() error {
	if j.info.Ephemeral {
		return nil
	}
	data, err := json.Marshal(record{recordFormat, j.describe()})
	if err != nil {
		return err
	}
	if j.info.State == wire.JobRunning {
		data = padWithSpaces(data, len(data)+recordPadding)
	}
	path := filepath.Join(j.log.dir, recordName)
	if err := rename.WriteFile(path, data); err != nil && !overwriteRecord(path, data) {
		return err
	}
	return nil
}

// overwriteRecord replaces a record within its current size, which a full disk allows.
func overwriteRecord(path string, data []byte) bool {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return false
	}
	defer func() { _ = f.Close() }()
	info, err := f.Stat()
	if err != nil || info.Size() < int64(len(data)) {
		return false
	}
	_, err = f.Write(padWithSpaces(data, int(info.Size())))
	return err == nil
}

func padWithSpaces(data []byte, size int) []byte {
	return append(data, bytes.Repeat([]byte(" "), size-len(data))...)
}

// loadJobs reads the jobs of earlier guests, the oldest first. It skips a
// record that it cannot read.
func loadJobs(dir string, gate proc.Gate) (jobs []*job, formatErr error) {
	ended := make(chan struct{})
	close(ended)
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		var r record
		path := filepath.Join(dir, entry.Name())
		data, _ := os.ReadFile(filepath.Join(path, recordName))
		err := json.Unmarshal(data, &r)
		if r.Format > recordFormat {
			formatErr = wire.Errorf(wire.Unsupported, "%s has format %d, which needs a newer Berth", filepath.Join(path, recordName), r.Format)
		}
		if err != nil || r.Format != recordFormat || r.ID != entry.Name() {
			continue
		}
		j := &job{gate: gate, done: ended, info: r.Job, log: log{dir: path, start: r.LogEnd, end: r.LogEnd, lostBytes: r.LogLost}}
		last := j.log.loadOffsets()
		if r.State == wire.JobRunning {
			j.info.State = wire.JobLost
			j.info.ExitCode = exitLost
			j.info.Ended = r.Started
			j.info.IsRestarting = false
			if last != nil && last.ModTime().After(r.Started) {
				j.info.Ended = last.ModTime().UTC()
			}
		}
		jobs = append(jobs, j)
	}
	slices.SortFunc(jobs, func(a, b *job) int { return a.info.Started.Compare(b.info.Started) })
	return jobs, formatErr
}

// selectForPruning chooses the jobs to delete, and those whose logs to drop.
func selectForPruning(jobs []wire.Job) (expired, logless map[string]bool) {
	ended := slices.DeleteFunc(jobs, func(j wire.Job) bool {
		isRestartedAtBoot := j.Restart && j.State == wire.JobExited
		return j.State == wire.JobRunning || j.Ephemeral || isRestartedAtBoot
	})
	slices.SortStableFunc(ended, func(a, b wire.Job) int { return a.Ended.Compare(b.Ended) })
	expired = map[string]bool{}
	logless = map[string]bool{}
	var total int64
	for i, j := range slices.Backward(ended) {
		total += j.LogEnd - j.LogStart
		if len(ended)-i > maxEnded {
			expired[j.ID] = true
		} else if total > maxEndedLogs && j.LogEnd > j.LogStart {
			logless[j.ID] = true
		}
	}
	return expired, logless
}

// pruneEnded keeps the jobs that have ended within their bounds.
func (m *Manager) pruneEnded() {
	m.mu.Lock()
	defer m.mu.Unlock()
	expired, logless := selectForPruning(snapshotJobs(m.jobs))
	m.jobs = slices.DeleteFunc(m.jobs, func(j *job) bool {
		switch id := j.info.ID; {
		case expired[id]:
			_ = j.withDiskAccess(func() error { return os.RemoveAll(j.log.dir) })
			return true
		case logless[id]:
			_ = j.withDiskAccess(func() error {
				for j.log.close(); j.log.start < j.log.end; {
					j.log.dropSegment()
				}
				return j.save()
			})
		}
		return false
	})
}

func snapshotJobs(jobs []*job) []wire.Job {
	all := make([]wire.Job, len(jobs))
	for i, j := range jobs {
		all[i] = j.snapshot()
	}
	return all
}
