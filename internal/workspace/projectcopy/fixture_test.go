package projectcopy

import (
	"fmt"
	"io/fs"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth/internal/guest/environ"
	"github.com/berth/berth/internal/guest/files"
	"github.com/berth/berth/internal/guest/proc"
	"github.com/berth/berth/internal/wire"
)

// TestMain keeps the developer's git configuration out of the tests.
func TestMain(m *testing.M) {
	if dir := os.Getenv(killedApplyVariable); dir != "" {
		runKilledApply(dir)
	}
	home, err := os.MkdirTemp("", "berth-home-")
	if err != nil {
		panic(err)
	}
	// Each `git commit` would start `git maintenance`, which newer versions leave running in the background.
	const gitConfig = "[user]\nname = Test User\nemail = user@example.com\n[init]\ndefaultBranch = main\n" +
		"[protocol \"file\"]\nallow = always\n[maintenance]\nauto = false\n"
	if err := os.WriteFile(filepath.Join(home, ".gitconfig"), []byte(gitConfig), 0o600); err != nil {
		panic(err)
	}
	for name, value := range map[string]string{"HOME": home, "XDG_CONFIG_HOME": home, "GIT_CONFIG_NOSYSTEM": "1"} {
		_ = os.Setenv(name, value)
	}
	code := m.Run()
	_ = os.RemoveAll(home)
	os.Exit(code)
}

// reporter is what testing.T and rapid.T have in common.
type reporter interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
}

// fixture is a project and its copy, which a real guest serves in this process.
type fixture struct {
	Copy
	t                      reporter
	dir, hostDir, guestDir string
	notices                []string
}

// openCopy returns the copy of dir/host in dir/guest.
func openCopy(dir string) Copy {
	handlers := wire.Handlers{}
	files.Register(handlers, files.Config{Gate: proc.NewGate(), Vars: &environ.Store{}, Spool: dir})
	hostEnd, guestEnd := net.Pipe()
	wire.NewServer(guestEnd, func() wire.Handlers { return handlers })
	guest := Guest{Conn: wire.NewClient(hostEnd), Dir: dir + "/guest"}
	return Copy{Source: Source{Dir: dir + "/host"}, Store: LocateStore(dir), Guest: guest}
}

// newFixture runs script in an empty project. It makes no copy yet.
func newFixture(t reporter, script string) *fixture {
	t.Helper()
	dir, err := os.MkdirTemp("", "berth-copy-")
	requireNoError(t, err)
	dir, err = filepath.EvalSymlinks(dir)
	requireNoError(t, err)
	f := &fixture{Copy: openCopy(dir), t: t, dir: dir, hostDir: dir + "/host", guestDir: dir + "/guest"}
	f.Notify = func(notice string) { f.notices = append(f.notices, notice) }
	t.Cleanup(func() {
		_ = f.Guest.Conn.Close()
		_ = os.RemoveAll(dir)
	})
	requireNoError(t, os.Mkdir(f.hostDir, 0o755))
	if script != "" {
		f.runOnHost(script)
	}
	return f
}

// newCopiedFixture is newFixture with the copy made, in a test that runs in parallel.
func newCopiedFixture(t *testing.T, script string) *fixture {
	t.Helper()
	t.Parallel()
	f := newFixture(t, script)
	requireNoError(t, f.Create(t.Context()))
	return f
}

func (f *fixture) runScript(dir, script string) string {
	f.t.Helper()
	var stderr strings.Builder
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = dir
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		f.t.Fatalf("%s: %v\n%s%s", script, err, output, stderr.String())
	}
	return string(output)
}

func (f *fixture) runOnHost(script string) string {
	f.t.Helper()
	return f.runScript(f.hostDir, script)
}

func (f *fixture) runInCopy(script string) string {
	f.t.Helper()
	return f.runScript(f.guestDir, script)
}

// readTree describes each file and link below dir, outside any .git.
func readTree(t reporter, dir string) map[string]string {
	t.Helper()
	tree := map[string]string{}
	requireNoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.Name() == ".git" && entry.IsDir():
			return filepath.SkipDir
		case entry.Name() == ".git" || entry.IsDir():
			return nil
		}
		tree[path[len(dir)+1:]], err = describeFile(path)
		return err
	}))
	return tree
}

func describeFile(path string) (string, error) {
	if target, err := os.Readlink(path); err == nil {
		return "link to " + target, nil
	}
	info, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	content, err := os.ReadFile(path)
	return fmt.Sprintf("executable=%t %s", info.Mode()&0o100 != 0, content), err
}

func requireSameTree(t reporter, actual, expected map[string]string) {
	t.Helper()
	if !maps.Equal(actual, expected) {
		t.Fatalf("the tree is\n%q\nexpected\n%q", actual, expected)
	}
}

func requireNoError(t reporter, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func requireEqual[T comparable](t reporter, actual, expected T) {
	t.Helper()
	if actual != expected {
		t.Fatalf("got %#v, expected %#v", actual, expected)
	}
}

// formatResult returns a line for each change and each conflict, or the error.
func formatResult(result Result, err error) string {
	if err != nil {
		return "error: " + err.Error()
	}
	var lines []string
	for _, one := range result.Changes {
		lines = append(lines, strings.Join(strings.Fields(one.Status+" "+one.OldPath+" "+one.Path+" "+one.Warning), " "))
	}
	for _, conflict := range result.Conflicts {
		lines = append(lines, "conflict "+conflict.Path)
	}
	return strings.Join(lines, "; ")
}

func formatChanges(changes []Change, err error) string {
	return formatResult(Result{Changes: changes}, err)
}
