package native_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/berth/berth/internal/testbed"
)

// describeTreeScript prints the type, mode, link target and checksum of everything in the working directory.
const describeTreeScript = `find . -mindepth 1 -printf '%p %y %m %l\n' | LC_ALL=C sort; find . -type f -exec cksum {} + | LC_ALL=C sort`

// treeModel applies each operation both to sandboxes and to plain directories on the host.
type treeModel struct {
	t       *testing.T
	fixture *testbed.Fixture
	random  *rand.Rand
	// snapshotsByTask has a key for each sandbox.
	snapshotsByTask map[string][]string
	nameCount       int
}

func TestRandomOperationsMatchAPlainCopy(t *testing.T) {
	onEachDriver(t, func(t *testing.T, fixture *testbed.Fixture) {
		seed := uint64(readIntVariable("BERTH_TEST_SEED", 1)) //nolint:gosec // the value is small and not negative
		t.Logf("BERTH_TEST_SEED=%d", seed)
		//nolint:gosec // the values need not be secret
		m := &treeModel{t: t, fixture: fixture, random: rand.New(rand.NewPCG(seed, 0)), snapshotsByTask: map[string][]string{"first": nil}}
		testbed.Must(t, os.Mkdir(m.getModelDir("first"), 0o755))
		fixture.OK("create", "--task", "first")
		operations := []func(task string){m.save, m.save, m.fork, m.restore, m.restore, m.deleteSnapshot, m.purge, m.killGuest}
		for range readIntVariable("BERTH_TEST_STEPS", 40) {
			task := pickRandom(m.random, slices.Sorted(maps.Keys(m.snapshotsByTask)))
			m.editFiles(task)
			pickRandom(m.random, operations)(task)
		}
		for _, task := range slices.Sorted(maps.Keys(m.snapshotsByTask)) {
			m.assertMatches(task)
			for _, name := range m.snapshotsByTask[task] {
				fixture.OK("snapshot", "restore", name, "--yes", "--task", task)
				m.copyModel(name, task)
				m.assertMatches(task)
			}
			fixture.OK("rm", "--purge", "--yes", "--task", task)
		}
		fixture.OK("reap")
		waitUntilStoreIsEmpty(t, fixture)
	})
}

func readIntVariable(name string, defaultValue int) int {
	if value, err := strconv.Atoi(os.Getenv(name)); err == nil {
		return value
	}
	return defaultValue
}

func pickRandom[T any](random *rand.Rand, values []T) T { return values[random.IntN(len(values))] }

// getModelDir returns the plain directory that mirrors a task or a snapshot.
func (m *treeModel) getModelDir(name string) string { return filepath.Join(m.fixture.Dir, name) }

func (m *treeModel) createName() string {
	m.nameCount++
	return fmt.Sprint("name-", m.nameCount)
}

func (m *treeModel) copyModel(source, destination string) {
	testbed.Must(m.t, os.RemoveAll(m.getModelDir(destination)))
	testbed.Must(m.t, exec.Command("cp", "-a", m.getModelDir(source), m.getModelDir(destination)).Run())
}

func (m *treeModel) runInModel(name, script string) string {
	cmd := exec.Command("bash", "-c", "umask 022; "+script)
	cmd.Dir = m.getModelDir(name)
	return testbed.Run(m.t, cmd).Stdout
}

func (m *treeModel) describeSandbox(task string) string {
	return m.fixture.OK("exec", "--task", task, describeTreeScript)
}

func (m *treeModel) assertMatches(task string) {
	m.t.Helper()
	if actual, expected := m.describeSandbox(task), m.runInModel(task, describeTreeScript); actual != expected {
		m.t.Fatalf("task %s has\n%s\nexpected\n%s", task, actual, expected)
	}
}

func (m *treeModel) createPath() string {
	var elements []string
	for range 1 + m.random.IntN(3) {
		elements = append(elements, pickRandom(m.random, []string{"a", "b", "c"}))
	}
	return strings.Join(elements, "/")
}

// editFiles runs random commands, of which many fail, and compares their exit codes and results.
func (m *treeModel) editFiles(task string) {
	templates := []string{
		"mkdir -p PATH", "mkdir -p PATH", "echo DATA >PATH", "echo DATA >PATH", "echo DATA >>PATH", "rm -r PATH", "rm -r PATH && mkdir PATH",
		"mv -T PATH OTHER", "chmod 750 PATH", "ln -sT missing/DATA PATH", "truncate -s 70000 PATH",
		"touch -r PATH time && printf %.1s DATA 1<>PATH && touch -r time PATH", // keeps the size and the modification time
	}
	script := "{ "
	for range 10 {
		replacer := strings.NewReplacer("PATH", m.createPath(), "OTHER", m.createPath(), "DATA", fmt.Sprint(m.random.Uint32()))
		script += replacer.Replace(pickRandom(m.random, templates)) + "; echo $?; "
	}
	script += "} 2>/dev/null; " + describeTreeScript
	if actual, expected := m.fixture.OK("exec", "--task", task, script), m.runInModel(task, script); actual != expected {
		m.t.Fatalf("in task %s, %s\nprinted\n%s\nexpected\n%s", task, script, actual, expected)
	}
}

// runOrKill runs the CLI, and reports whether it succeeded. One run in three gets a SIGKILL after a random delay.
func (m *treeModel) runOrKill(args ...string) bool {
	delay := time.Duration(m.random.IntN(40_000)) * time.Microsecond
	if m.random.IntN(3) > 0 {
		m.fixture.OK(args...)
		return true
	}
	cmd := m.fixture.Command(args...)
	testbed.Must(m.t, cmd.Start())
	defer time.AfterFunc(delay, func() { _ = cmd.Process.Kill() }).Stop()
	return cmd.Wait() == nil
}

func (m *treeModel) hasSnapshot(task, name string) bool {
	return strings.Contains(m.fixture.OK("snapshot", "ls", "--json", "--task", task), `"`+name+`"`)
}

func (m *treeModel) save(task string) {
	name := m.createName()
	if m.runOrKill("snapshot", "save", name, "--task", task) || m.hasSnapshot(task, name) {
		m.copyModel(task, name)
		m.snapshotsByTask[task] = append(m.snapshotsByTask[task], name)
	}
}

func (m *treeModel) fork(task string) {
	name := m.createName()
	args := []string{"fork", name, "--task", task}
	source := pickRandom(m.random, append([]string{task}, m.snapshotsByTask[task]...))
	if source != task {
		args = append(args, "--snapshot", source)
	}
	if m.runOrKill(args...) || m.fixture.Berth("inspect", "--task", name).Code == 0 {
		m.copyModel(source, name)
		m.snapshotsByTask[name] = nil
	}
}

func (m *treeModel) restore(task string) {
	if len(m.snapshotsByTask[task]) == 0 {
		m.save(task)
		return
	}
	name := pickRandom(m.random, m.snapshotsByTask[task])
	isRestored := m.runOrKill("snapshot", "restore", name, "--yes", "--task", task)
	if isRestored || m.describeSandbox(task) != m.runInModel(task, describeTreeScript) {
		m.copyModel(name, task)
	}
	m.assertMatches(task)
}

func (m *treeModel) deleteSnapshot(task string) {
	if len(m.snapshotsByTask[task]) == 0 {
		return
	}
	name := pickRandom(m.random, m.snapshotsByTask[task])
	if m.runOrKill("snapshot", "rm", name, "--yes", "--task", task) || !m.hasSnapshot(task, name) {
		m.snapshotsByTask[task] = slices.DeleteFunc(m.snapshotsByTask[task], func(other string) bool { return other == name })
	}
}

func (m *treeModel) purge(task string) {
	if len(m.snapshotsByTask) == 1 {
		m.fork(task)
		return
	}
	if !m.runOrKill("rm", "--purge", "--yes", "--task", task) {
		m.fixture.Berth("rm", "--purge", "--yes", "--task", task) // which fails if nothing was left
	}
	delete(m.snapshotsByTask, task)
}

func (m *treeModel) killGuest(task string) {
	pid, err := strconv.Atoi(inspectTask(m.t, m.fixture, task).ID)
	testbed.Must(m.t, err)
	testbed.Must(m.t, syscall.Kill(pid, syscall.SIGKILL))
	testbed.WaitUntil(m.t, "the guest's exit", func() bool { return inspectTask(m.t, m.fixture, task).State == "stopped" })
}
