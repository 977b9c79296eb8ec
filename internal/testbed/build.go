package testbed

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/gofrs/flock"
)

const module = "github.com/berth/berth"

// binDir holds berth and its guest for the tests of one package.
var binDir string

// Main is the TestMain of a package that uses sandboxes. It builds berth and the
// guest, unless BERTH_TEST_BIN names a directory that has them, and hides the
// developer's own settings.
func Main(m *testing.M) int {
	cleanup, err := Setup()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer cleanup()
	return m.Run()
}

// Setup is Main for a program that is no test.
func Setup() (cleanup func(), err error) {
	for _, pair := range os.Environ() {
		name, _, _ := strings.Cut(pair, "=")
		if prefix, _, _ := strings.Cut(name, "_"); (prefix == "BERTH" || prefix == "TERMINAL" || prefix == "HERMES") && !strings.HasPrefix(name, "BERTH_TEST_") {
			_ = os.Unsetenv(name)
		}
	}
	scratch, err := os.MkdirTemp("", "berth-test-")
	if err != nil {
		return nil, err
	}
	cleanup = func() {
		stopCloud()
		removeSharedImages()
		_ = os.RemoveAll(scratch)
	}
	sharedCache, binDir = filepath.Join(scratch, "cache"), cmp.Or(os.Getenv("BERTH_TEST_BIN"), scratch)
	err = cmp.Or(hideCloud(), os.Chmod(scratch, 0o755), os.Mkdir(sharedCache, 0o700), os.Setenv("BERTH_GUEST", binDir), os.Setenv("BERTH_HOME", filepath.Join(scratch, "home")))
	if err == nil && binDir == scratch {
		err = buildPrograms()
	}
	if err != nil {
		cleanup()
	}
	return cleanup, err
}

// HostPrograms are the programs that Berth starts on a Linux host.
var HostPrograms = []string{"berth-egress", "berth-layers", "berth-images"}

func buildPrograms() error {
	programs := map[string]string{"cmd/berth": "berth", "cmd/berth-guest": formatProgramName("berth-guest", runtime.GOOS)}
	if runtime.GOOS == "linux" {
		for _, name := range HostPrograms {
			programs["cmd/"+name] = formatProgramName(name, "linux")
		}
		return installPrograms(binDir, "linux", programs)
	}
	linuxPrograms := map[string]string{"cmd/berth-guest": formatProgramName("berth-guest", "linux")}
	return errors.Join(installPrograms(binDir, runtime.GOOS, programs), installPrograms(binDir, "linux", linuxPrograms))
}

func formatProgramName(name, goos string) string { return name + "-" + goos + "-" + runtime.GOARCH }

// installPrograms builds packages, and copies each program to its file name in dir. The originals
// stay in the checkout, where the tests of the next package find them up to date.
func installPrograms(dir, goos string, fileNamesByPackage map[string]string) error {
	moduleDir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", module).Output()
	if err != nil {
		return fmt.Errorf("find the checkout of %s: %w", module, err)
	}
	outputDir := filepath.Join(strings.TrimSpace(string(moduleDir)), "bin", "test", goos)
	if err := os.MkdirAll(outputDir, 0o755); err != nil {
		return err
	}
	lock := flock.New(outputDir + ".lock")
	if err := lock.Lock(); err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	cmd := exec.Command("go", "build", "-ldflags=-s -w", "-o", outputDir)
	for packagePath := range fileNamesByPackage {
		cmd.Args = append(cmd.Args, module+"/"+packagePath)
	}
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+goos)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%v: %w\n%s", cmd, err, out)
	}
	for packagePath, fileName := range fileNamesByPackage {
		cmd := exec.Command("install", "-m", "755", filepath.Join(outputDir, filepath.Base(packagePath)), filepath.Join(dir, fileName))
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%v: %w\n%s", cmd, err, out)
		}
	}
	return nil
}

// Binary is the berth command under test.
func Binary() string { return filepath.Join(binDir, "berth") }
