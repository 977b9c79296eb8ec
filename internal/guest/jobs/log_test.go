package jobs

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/berth/berth/internal/guest/proc"
	"github.com/berth/berth/internal/wire"
)

func TestLogKeepsItsOffsets(t *testing.T) {
	j := &job{gate: proc.NewGate(), log: log{dir: t.TempDir()}, info: wire.Job{State: wire.JobExited}}
	defer j.log.close()
	var whole []byte
	for i, size := range []int{0, 1, segmentSize - 1, segmentSize + 7, maxLog - 2*segmentSize - 7, 1, 3 * segmentSize} {
		chunk := bytes.Repeat(fmt.Appendf(nil, "%d-abcdefgh\n", i), size/11+1)[:size]
		_, _ = j.Write(chunk)
		whole = append(whole, chunk...)
		end, found := int64(len(whole)), log{dir: j.log.dir}
		if found.loadOffsets(); found.start != j.log.start || found.end != end || end-found.start > maxLog ||
			found.start > 0 && end-found.start < maxLog-segmentSize {
			t.Fatalf("after %d bytes the files hold %d to %d, and the log starts at %d", end, found.start, found.end, j.log.start)
		}
		for _, req := range []wire.JobLogRequest{{}, {Follow: true}, {Offset: -5}, {Offset: segmentSize - 2, Limit: 5}, {Offset: end + 9}} {
			from := min(end, max(found.start, req.Offset))
			if req.Offset < 0 {
				from = max(0, end+req.Offset)
			}
			expected := whole[from:]
			if req.Limit > 0 {
				expected = expected[:min(len(expected), int(req.Limit))]
			}
			var got bytes.Buffer
			res, err := j.sendLog(t.Context(), req, &got)
			if err != nil || !bytes.Equal(got.Bytes(), expected) || res.Next != from+int64(len(expected)) {
				t.Fatalf("after %d bytes, %+v gives %d bytes up to %d, %v", end, req, got.Len(), res.Next, err)
			}
		}
	}
}

func TestLogCountsWhatTheDiskRefuses(t *testing.T) {
	l := log{dir: filepath.Join(t.TempDir(), "missing")}
	if l.append(make([]byte, 10)); l.lostBytes != 10 || l.end != 0 {
		t.Errorf("got %+v", l)
	}
}

func TestSurplusIsWhatEndedFirst(t *testing.T) {
	jobs := []wire.Job{{ID: "running", State: wire.JobRunning, LogEnd: maxLog}, {ID: "slow", Ended: time.Unix(1<<30, 0), LogEnd: maxLog}}
	for i := range maxEnded {
		jobs = append(jobs, wire.Job{ID: fmt.Sprint(i), Ended: time.Unix(int64(i), 0), LogEnd: maxLog})
	}
	expired, logless := selectForPruning(jobs)
	if len(expired) != 1 || !expired["0"] || len(logless) != maxEnded-maxEndedLogs/maxLog ||
		logless["slow"] || logless["running"] || !logless["1"] {
		t.Errorf("forget %v, and empty %d", expired, len(logless))
	}
}

func TestEndIsRecordedWithoutANewFile(t *testing.T) {
	dir := t.TempDir()
	j := &job{log: log{dir: filepath.Join(dir, "proc_1")}, info: wire.Job{ID: "proc_1", State: wire.JobRunning}}
	if err := errors.Join(os.Mkdir(j.log.dir, 0o700), j.save(), os.MkdirAll(filepath.Join(j.log.dir, recordName+".new", "in the way"), 0o700)); err != nil {
		t.Fatal(err)
	}
	j.info.State, j.info.ExitCode, j.info.TimedOut, j.info.Ended = wire.JobKilled, 124, true, time.Now()
	j.log.start, j.log.end, j.log.lostBytes = 1<<60, 1<<60, 1<<60
	if err := j.save(); err != nil {
		t.Fatal(err)
	}
	if found, _ := loadJobs(dir, nil); len(found) != 1 || found[0].info.ExitCode != 124 {
		t.Errorf("got %+v", snapshotJobs(found))
	}
}
