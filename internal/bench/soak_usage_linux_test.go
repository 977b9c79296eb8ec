package bench

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/backoff"
	"github.com/berth/berth/internal/testbed"
)

// usage has the amount of each resource that belongs to one fixture, whatever else the machine runs.
type usage map[string]int

// allowedGrowth is by how much a resource may grow between two samples. Any other must not grow at all.
var allowedGrowth = usage{
	"State, KiB":           256, // the sizes of directories and of indexes
	"Audit records, KiB":   32 << 10,
	"Programs: heaps, MiB": 8,
	"Client: heap, KiB":    512,
}

// usageMonitor fails a benchmark whose fixture has more of a resource at the second sample than at the first.
type usageMonitor struct {
	fixture *benchFixture
	// taskPrefix starts each task ID of the benchmark, and so is in the name of each cgroup.
	taskPrefix string
	// marker is a value of RLIMIT_LOCKS, which Linux ignores, and which even detached descendants inherit.
	marker   uint64
	baseline usage
}

// newUsageMonitor must be called before the fixture starts a process.
func newUsageMonitor(fixture *benchFixture) *usageMonitor {
	m := &usageMonitor{fixture: fixture, taskPrefix: fmt.Sprint("soak", os.Getpid(), "-"), marker: uint64(time.Now().UnixMicro())}
	testbed.Must(fixture.b, unix.Setrlimit(unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: m.marker, Max: unix.RLIM_INFINITY}))
	return m
}

// record takes a sample once the background work has ended.
func (m *usageMonitor) record(note func(string, any)) {
	var current usage
	polling := backoff.Policy{Initial: time.Second, Max: time.Second, Timeout: 2 * time.Minute}
	polling.WaitUntil(m.fixture.ctx, func() bool {
		previous := current
		current = m.takeSample()
		isStable := current["Processes"] == previous["Processes"] && current["State, files"] == previous["State, files"]
		return isStable && current["Processes: berth-layers"] == 0 && len(m.listLeaks(current)) == 0
	})
	for _, name := range slices.Sorted(maps.Keys(current)) {
		note(name, current[name])
	}
	for _, name := range m.listLeaks(current) {
		m.fixture.b.Errorf("%s grew from %d to %d", name, m.baseline[name], current[name])
	}
	m.baseline = current
}

func (m *usageMonitor) listLeaks(current usage) (names []string) {
	for name, amount := range current {
		if m.baseline != nil && !testing.Short() && amount > m.baseline[name]+allowedGrowth[name] {
			names = append(names, name)
		}
	}
	return names
}

func (m *usageMonitor) takeSample() usage {
	sample := usage{}
	m.countProcesses(sample)
	m.countFiles(sample)
	m.countCgroups(sample)
	debug.FreeOSMemory()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	sample["Client: heap, KiB"] = int(stats.HeapAlloc >> 10)
	sample["Client: goroutines"] = runtime.NumGoroutine()
	sample["Client: descriptors"] = countEntries("/proc/self/fd")
	if m.fixture.Target.InContainer() {
		sample["Engine: containers"] = len(m.fixture.Containers())
		sample["Engine: images"] = len(m.fixture.Images())
	}
	return sample
}

func countEntries(dir string) int {
	entries, _ := os.ReadDir(dir)
	return len(entries)
}

// readProcFile returns "" for a process that has ended.
func readProcFile(dir, name string) string {
	text, _ := os.ReadFile(filepath.Join(dir, name))
	return string(text)
}

// countProcesses adds the descendants of this process, with their descriptors and memory, and the mounts of their namespaces.
func (m *usageMonitor) countProcesses(sample usage) {
	ownNamespace, _ := os.Readlink("/proc/self/ns/mnt")
	countedNamespaces := map[string]bool{ownNamespace: true}
	sample["Mounts"] = strings.Count(readProcFile("/proc/self", "mounts"), m.fixture.Home)
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	heapKiB := 0.0
	for _, dir := range dirs {
		if dir == fmt.Sprint("/proc/", os.Getpid()) || !strings.Contains(readProcFile(dir, "limits"), fmt.Sprint(m.marker)) {
			continue
		}
		sample["Processes"]++
		if strings.HasPrefix(readProcFile(dir, "comm"), "berth-layers") {
			sample["Processes: berth-layers"]++
		}
		sample["Programs: descriptors"] += countEntries(filepath.Join(dir, "fd"))
		heapKiB += statusField(readProcFile(dir, "status"), "RssAnon")
		if namespace, _ := os.Readlink(filepath.Join(dir, "ns/mnt")); !countedNamespaces[namespace] {
			countedNamespaces[namespace] = true
			sample["Mounts"] += strings.Count(readProcFile(dir, "mounts"), "\n")
		}
	}
	sample["Programs: heaps, MiB"] = int(heapKiB / 1024)
}

func (m *usageMonitor) countFiles(sample usage) {
	var stateBytes, auditBytes int64
	testbed.Must(m.fixture.b, testbed.WalkLiveDir(m.fixture.Home, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		switch {
		case err != nil: // it has been deleted
		case strings.Contains(path, "/audit/"):
			auditBytes += info.Size()
		default:
			sample["State, files"]++
			stateBytes += info.Size()
		}
		return nil
	}))
	sample["State, KiB"] = int(stateBytes >> 10)
	sample["Audit records, KiB"] = int(auditBytes >> 10)
}

func (m *usageMonitor) countCgroups(sample usage) {
	sample["Cgroups"] = 0
	buildPrefix := fmt.Sprint("berth-image-build-", os.Getpid(), "-")
	testbed.Must(m.fixture.b, testbed.WalkLiveDir("/sys/fs/cgroup", func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && (strings.Contains(entry.Name(), m.taskPrefix) || strings.Contains(entry.Name(), buildPrefix)) {
			sample["Cgroups"]++
		}
		return nil
	}))
}
