package testbed

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backend/native"
	"github.com/berth/berth/internal/guestbin"
)

func init() {
	// Commands start in Fixture.Dir. HOME is the fixture's own, so no test touches the developer's.
	Targets = append(Targets, Target{Name: "local", Bash: true, Setup: func(s *Fixture) {
		needHostTools(s.t)
		s.Set("backend", "local", "home_mode", "profile")
	}})
}

// needHostTools skips a test unless this machine has what Target.Bash promises.
func needHostTools(t testing.TB) { NeedPrograms(t, hostTools...) }

var hostTools = []string{"bash", "pgrep", "git", "python3"}

// ListSkippedTests lists the tests, other than an engine's, that this machine skips, each with the reason.
func ListSkippedTests() (skipped [][2]string) {
	for _, name := range hostTools {
		if _, err := exec.LookPath(name); err != nil {
			skipped = append(skipped, [2]string{"native,local", "needs " + name})
		}
	}
	if cleanup, err := Setup(); err == nil { // the tests report a failure to build
		defer cleanup()
		if err := tryNative(); err != nil {
			skipped = append(skipped, [2]string{"native", err.Error()})
		}
	}
	if os.Getuid() != 0 {
		skipped = append(skipped, [2]string{"other users", "needs root"})
	}
	return skipped
}

var tryNative = sync.OnceValue(func() error {
	return native.Probe(context.Background(), backend.Host{Guest: guestbin.Resolver{}.GuestPath})
})

// NeedPrograms skips the test unless the programs are on the PATH.
func NeedPrograms(t testing.TB, names ...string) {
	t.Helper()
	for _, name := range names {
		if _, err := exec.LookPath(name); err != nil {
			Skip(t, "needs "+name)
		}
	}
}

// RerunUnprivileged runs the package's tests again as the user Unprivileged,
// on the targets that need no engine, and returns their verbose output. It
// needs root, since otherwise they have just run that way.
func RerunUnprivileged(t *testing.T) string {
	t.Helper()
	return rerunTest(t, Unprivileged, Unprivileged, []string{"BERTH_TEST_TARGETS=native,local," + NativeImage, formatRootfsVariable()})
}

// RerunWithSubordinateIDs is RerunUnprivileged on NativeImage, for a user who has subordinate ids. Unprivileged has none.
func RerunWithSubordinateIDs(t *testing.T, args ...string) string {
	t.Helper()
	Need(t, "rootfs")
	return rerunAsRootlessUser(t, []string{"BERTH_TEST_TARGETS=" + NativeImage, formatRootfsVariable()}, args...)
}

func formatRootfsVariable() string { return "BERTH_TEST_ROOTFS=" + os.Getenv("BERTH_TEST_ROOTFS") }

func rerunTest(t *testing.T, uid, gid int, env []string, args ...string) string {
	t.Helper()
	NeedRoot(t)
	// The user may be unable to reach the originals.
	dir, err := os.MkdirTemp("", "berth-user-")
	Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	self, err := os.Executable()
	Must(t, errors.Join(err, os.Chmod(dir, 0o755), os.Chown(dir, uid, gid)))
	programs, err := filepath.Glob(filepath.Join(binDir, "berth-*-"+runtime.GOOS+"-"+runtime.GOARCH))
	Must(t, err)
	Must(t, exec.Command("install", append([]string{"-m", "755", "-t", dir, self, Binary()}, programs...)...).Run())

	cmd := exec.CommandContext(t.Context(), filepath.Join(dir, filepath.Base(self)), append([]string{"-test.v", "-test.timeout=20m"}, args...)...)
	cmd.Dir, cmd.SysProcAttr = dir, &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}}
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(pair string) bool { return strings.HasPrefix(pair, "BERTH_TEST_") }),
		append(env, "HOME="+dir, "BERTH_TEST_BIN="+dir)...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		lines := slices.DeleteFunc(slices.Collect(strings.Lines(string(out))), func(line string) bool {
			return strings.HasPrefix(line, "=== ") || strings.Contains(line, "--- PASS") || strings.Contains(line, "--- SKIP")
		})
		t.Fatalf("as user %d: %v\n%s", uid, err, strings.Join(lines, ""))
	}
	return string(out)
}
