//go:build vm

// Package vm_test runs the native backend in the virtual machine of testbed/vm.sh, which has systemd,
// cgroup v2 and Debian 12's kernel. `make test-extended` starts the machine and sets the build tag.
//
// The tests share one emulated CPU and one user's login state, so none is parallel.
package vm_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

const (
	binDir    = "/usr/local/bin"
	rootfsDir = "/srv/rootfs"
	// testUser is unprivileged, and has subordinate ids.
	testUser = "tester"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

// newSSHCommand runs a script in a new login session, which ends with the script.
func newSSHCommand(user, script string) *exec.Cmd {
	return exec.Command("ssh", "-F", os.Getenv("BERTH_TEST_VM"), user+"@vm", script)
}

// mustRun runs a script that must succeed.
func mustRun(t *testing.T, user, script string) testbed.Outcome {
	t.Helper()
	out := testbed.Run(t, newSSHCommand(user, "set -e; "+script))
	if out.Code != 0 {
		t.Fatalf("%s: exit code %d\n%s%s", script, out.Code, out.Stdout, out.Stderr)
	}
	return out
}

// uploadBinary copies a file to binDir.
func uploadBinary(t *testing.T, path string) {
	t.Helper()
	file, err := os.Open(path)
	testbed.Must(t, err)
	defer func() { _ = file.Close() }()
	cmd := newSSHCommand("root", "install -m 755 /dev/stdin "+binDir+"/"+filepath.Base(path))
	cmd.Stdin = file
	if out := testbed.Run(t, cmd); out.Code != 0 {
		t.Fatalf("upload %s: %s", path, out.Stderr)
	}
}

var installOnce sync.Once

// setUpVM installs the binaries under test, and sets whether testUser's systemd manager outlives a logout.
func setUpVM(t *testing.T, linger bool) {
	t.Helper()
	if !testbed.HasEngine("vm") {
		t.Fatal("BERTH_TEST_VM is not set; run `make test-extended`")
	}
	installOnce.Do(func() {
		uploadBinary(t, testbed.Binary())
		uploadBinary(t, filepath.Join(filepath.Dir(testbed.Binary()), "berth-guest-linux-amd64"))
		for _, name := range testbed.HostPrograms {
			uploadBinary(t, filepath.Join(filepath.Dir(testbed.Binary()), name+"-linux-amd64"))
		}
		mustRun(t, "root", "echo BERTH_GUEST="+binDir+" >/etc/environment")
	})
	verb := "disable-linger"
	if linger {
		verb = "enable-linger"
	}
	mustRun(t, "root", "loginctl "+verb+" "+testUser)
}

// uploadRootfs copies the files of testbed/rootfs.sh to rootfsDir.
func uploadRootfs(t *testing.T) {
	t.Helper()
	pack := exec.Command("tar", "-cC", testbed.GetRootfsPath(t, "."), "debian.tar", "busybox.tar", "packages")
	archive, err := pack.StdoutPipe()
	testbed.Must(t, err)
	testbed.Must(t, pack.Start())
	unpack := newSSHCommand("root", "mkdir -p "+rootfsDir+" && tar -xC "+rootfsDir)
	unpack.Stdin = archive
	if out := testbed.Run(t, unpack); out.Code != 0 {
		t.Fatalf("upload to %s: %s", rootfsDir, out.Stderr)
	}
	testbed.Must(t, pack.Wait())
}

// runTestsInVM compiles a package's tests and runs the named ones on target, as testUser. Each must pass, not skip.
func runTestsInVM(t *testing.T, target, packagePath string, names ...string) {
	t.Helper()
	setUpVM(t, true)
	binary := filepath.Join(t.TempDir(), filepath.Base(packagePath)+".test")
	build := exec.Command("go", "test", "-c", "-ldflags=-s -w", "-o", binary, packagePath)
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out := testbed.Run(t, build); out.Code != 0 {
		t.Fatalf("compile %s: %s", packagePath, out.Stderr)
	}
	uploadBinary(t, binary)
	environment := "BERTH_TEST_BIN=" + binDir + " BERTH_TEST_TARGETS=" + target + " BERTH_TEST_ROOTFS=" + rootfsDir +
		" BERTH_TEST_STRICT=1 BERTH_TEST_EXTENDED=1 "
	output := mustRun(t, testUser, environment+filepath.Base(binary)+" -test.v -test.run '^("+strings.Join(names, "|")+")$'").Stdout
	for _, name := range names {
		testbed.Contains(t, output, "--- PASS: "+name+" ")
	}
	for line := range strings.Lines(output) {
		if strings.Contains(line, "--- PASS") {
			t.Log(strings.TrimSpace(line))
		}
	}
}
