package bench

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
)

var soakBackends = []string{"native", "docker"}

// BenchmarkSoakCommands runs 100,000 commands in one sandbox. It takes under 2 minutes on each backend.
func BenchmarkSoakCommands(b *testing.B) {
	commands := []string{"echo hi", "cd /tmp; export A=$RANDOM; echo hi", "f() { echo hi; }; f", "echo hi; echo e >&2; false", "echo hi & wait", "echo hi | cat", "echo hi", "echo hi", "echo hi"}
	audits, t := newTable(b, "After them"), newTable(b, "Commands")
	onBackends(b, soakBackends, func(r *benchFixture) {
		r.soak(t, 100_000, 1, func(i int) error {
			text := commands[i%len(commands)]
			if i%100 == 0 {
				text = "(sleep 0.01; echo late) & echo hi; exit"
			}
			return expectHi(r.sandbox().Run(r.ctx, text))
		}, r.guestUse, r.hostUse)
		r.measureFeature(audits, newSimpleFeature("Audit, the last 20, on "+r.Target.Name, audit, "echo hi"))
	})
}

func expectHi(res berth.Result, err error) error {
	if err == nil && !strings.HasPrefix(res.Stdout.Text, "hi\n") {
		err = fmt.Errorf("got %+v", res)
	}
	return err
}

// BenchmarkSoakLifecycles makes, uses and purges 1,000 sandboxes, four at a time. It
// takes under a minute on native, and about 5 minutes on Docker.
func BenchmarkSoakLifecycles(b *testing.B) {
	t := newTable(b, "Lifecycles")
	onBackends(b, soakBackends, func(r *benchFixture) {
		r.soak(t, 1000, 4, func(i int) error {
			o := r.Options()
			o.Task = strconv.Itoa(i)
			s, err := berth.Open(r.ctx, o)
			if err != nil {
				return err
			}
			if err = expectHi(s.Run(r.ctx, "sleep 600 & echo hi | tee file")); i%10 == 0 {
				err = cmp.Or(err, s.Stop(r.ctx), expectHi(s.Run(r.ctx, "cat file")))
			}
			return cmp.Or(err, s.Remove(r.ctx, berth.RemoveOptions{Purge: true}), s.Close())
		}, r.hostUse)
	})
}

// soak records what is in use after a tenth of the rounds, and after all.
func (r *benchFixture) soak(t *table, rounds, atOnce int, round func(int) error, uses ...func(note func(string, any))) {
	rounds = scaleSize(rounds)
	startTime, done := time.Now(), 0
	for _, end := range []int{rounds / 10, rounds} {
		running, failed := errgroup.WithContext(r.ctx)
		running.SetLimit(atOnce)
		for ; done < end && failed.Err() == nil; done++ {
			i := done
			running.Go(func() error { return round(i) })
		}
		testbed.Must(r.b, running.Wait())
		note := func(description string, value any) {
			t.set(description, fmt.Sprintf("%s, after %d", r.Target.Name, end), fmt.Sprint(value))
		}
		note("Seconds so far", int(time.Since(startTime).Seconds()))
		time.Sleep(time.Second) // for what ends in the background
		for _, use := range uses {
			use(note)
		}
	}
}

func (r *benchFixture) guestUse(note func(string, any)) {
	status := r.guestStatus()
	note("Guest: memory, MiB", formatNumber(statusField(status, "VmRSS")/1024))
	note("Guest: threads", statusField(status, "Threads"))
	for _, count := range [][2]string{
		{"descriptors", "stat -c %s /proc/$PPID/fd"}, // which, unlike listing them, needs no right
		{"processes", "ls -d /proc/[0-9]* | wc -l"},
		{"mounts", "wc -l </proc/mounts"},
		{"files of its own", "find /.berth /tmp | wc -l"},
	} {
		note("Guest: "+count[0], strings.TrimSpace(r.sh("%s", count[1])))
	}
}

func (r *benchFixture) hostUse(note func(string, any)) {
	descriptors, _ := os.ReadDir("/proc/self/fd")
	processes, _ := filepath.Glob("/proc/[0-9]*/exe")
	mounts, _ := os.ReadFile("/proc/self/mounts")
	programs := 0
	for _, exe := range processes {
		if _, err := os.Readlink(exe); err == nil { // the kernel's threads have none
			programs++
		}
	}
	debug.FreeOSMemory()
	note("Client: memory, MiB", formatNumber(readMemoryMiB(os.Getpid(), "VmRSS")))
	note("Client: descriptors", len(descriptors))
	note("Host: processes", programs)
	note("Host: mounts", strings.Count(string(mounts), "\n"))
	var files, size [2]int64
	testbed.Must(r.b, testbed.WalkLiveDir(r.Home, func(path string, entry fs.DirEntry, err error) error {
		if info, statErr := entry.Info(); err == nil && statErr == nil {
			kind := strings.Count(path, "/audit/")
			files[kind], size[kind] = files[kind]+1, size[kind]+info.Size()
		}
		return nil
	}))
	for kind, name := range []string{"Host: state", "Host: audit records"} {
		note(name, fmt.Sprintf("%d files, %d KiB", files[kind], size[kind]>>10))
	}
	if r.Target.InContainer() {
		note("Engine: containers, images", fmt.Sprint(len(r.Containers()), ", ", len(r.Images())))
	}
}
