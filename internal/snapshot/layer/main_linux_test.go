package layer_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/idmap"
	"github.com/berth/berth/internal/snapshot/layer"
	"github.com/berth/berth/internal/snapshot/layer/tree"
)

// TestMain also makes the test binary serve as berth-layers, so that the race detector covers package tree.
func TestMain(m *testing.M) {
	if len(os.Args) < 2 || strings.HasPrefix(os.Args[1], "-") {
		os.Exit(m.Run())
	}
	handlers := tree.NewHandlers()
	handlers[operationInspect] = layer.NewHandler(inspectTree)
	var err error
	if os.Args[1] == saveLoopCommand {
		err = runSaveLoop(os.Args[2])
	} else {
		err = layer.RunProgram(os.Args[1:], handlers)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	syscall.Exit(0) // under the race detector, os.Exit sleeps for a second
}

func findProgram(context.Context) (string, error) { return os.Executable() }

// fixture is a store, and one sandbox's directory beside it.
type fixture struct {
	*layer.Store
	t          *testing.T
	root       string
	sandboxDir string
	// session lasts as long as the test. Closing one starts a collector, which flushes the disk.
	session *layer.Session
}

func newFixture(t *testing.T) *fixture { return newFixtureIn(t, t.TempDir()) }

func newFixtureIn(t *testing.T, root string) *fixture {
	// A child in a new user namespace is a full fork, whose time grows with the memory that earlier tests have left resident.
	debug.FreeOSMemory()
	f := &fixture{Store: layer.Open(root, findProgram), t: t, root: root, sandboxDir: filepath.Join(root, "default", "sandbox")}
	if _, err := f.Measure(t.Context()); err != nil {
		skipTest(t, err.Error())
	}
	requireSuccess(t, os.MkdirAll(f.sandboxDir, 0o700))
	f.session = f.newSession()
	t.Cleanup(func() {
		_, _ = f.Collect(context.Background()) // it waits for a background collector
		requireSuccess(t, f.Remove(context.Background(), filepath.Dir(f.sandboxDir), f.Dir()))
		f.session.Close()
	})
	return f
}

func (f *fixture) newSession() *layer.Session {
	session, err := f.NewSession()
	requireSuccess(f.t, err)
	return session
}

// newPath returns a path in the sandbox's directory that does not exist.
func (f *fixture) newPath() string { return filepath.Join(f.sandboxDir, string(layer.NewID())) }

// newPlainTree returns the options that save a new plain directory with the files, as alternating paths and contents.
func (f *fixture) newPlainTree(files ...string) layer.SaveOptions {
	options := layer.SaveOptions{LiveDir: f.newPath(), IndexPath: f.newPath()}
	requireSuccess(f.t, os.Mkdir(options.LiveDir, 0o755))
	writeFiles(f.t, options.LiveDir, files...)
	return options
}

// newUpperTree returns the options that save a new upper directory on base.
func (f *fixture) newUpperTree(base layer.Chain) layer.SaveOptions {
	options := layer.SaveOptions{LiveDir: f.newPath(), IndexPath: f.newPath(), IsUpper: true, Base: base}
	requireSuccess(f.t, f.CreateUpperDir(f.t.Context(), base, options.LiveDir))
	return options
}

func (f *fixture) saveTree(options layer.SaveOptions) layer.Chain {
	f.t.Helper()
	chain, err := f.session.Save(f.t.Context(), options)
	requireSuccess(f.t, err)
	return chain
}

// materializeChain returns the options that save a new copy of chain.
func (f *fixture) materializeChain(chain layer.Chain) layer.SaveOptions {
	f.t.Helper()
	options := layer.SaveOptions{LiveDir: f.newPath(), IndexPath: f.newPath()}
	requireSuccess(f.t, f.Materialize(f.t.Context(), chain, options.LiveDir, options.IndexPath))
	return options
}

// readFile returns the content of path in the tree of chain.
func (f *fixture) readFile(chain layer.Chain, path string) string {
	f.t.Helper()
	content, err := os.ReadFile(filepath.Join(f.materializeChain(chain).LiveDir, path))
	requireSuccess(f.t, err)
	return string(content)
}

func (f *fixture) collectLayers() []layer.ID {
	f.t.Helper()
	_, err := f.Collect(f.t.Context())
	requireSuccess(f.t, err)
	ids, err := f.ListLayers()
	requireSuccess(f.t, err)
	return slices.Sorted(slices.Values(ids))
}

func writeFiles(t *testing.T, dir string, files ...string) {
	t.Helper()
	for pair := range slices.Chunk(files, 2) {
		path := filepath.Join(dir, pair[0])
		requireSuccess(t, os.MkdirAll(filepath.Dir(path), 0o755))
		requireSuccess(t, os.WriteFile(path, []byte(pair[1]), 0o644))
	}
}

func requireSuccess(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func requireEqual[T comparable](t *testing.T, actual, expected T) {
	t.Helper()
	if actual != expected {
		t.Fatalf("got %v, expected %v", actual, expected)
	}
}

// requireSameLines fails the test with the lines that only one of two lists has.
func requireSameLines[T ~string](t *testing.T, description string, actual, expected []T) {
	t.Helper()
	if !slices.Equal(actual, expected) {
		unexpected := slices.DeleteFunc(slices.Clone(actual), func(line T) bool { return slices.Contains(expected, line) })
		missing := slices.DeleteFunc(slices.Clone(expected), func(line T) bool { return slices.Contains(actual, line) })
		t.Fatalf("%s has\n%.300q\nand lacks\n%.300q", description, unexpected, missing)
	}
}

// skipTest is testbed.Skip, which would link all of Berth into the program that these tests start hundreds of times.
func skipTest(t *testing.T, reason string) {
	t.Helper()
	if os.Getenv("BERTH_TEST_STRICT") != "" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}

func requireRoot(t *testing.T) {
	t.Helper()
	if os.Geteuid() != 0 {
		skipTest(t, "this test needs root")
	}
}

// runInMountNamespace runs fn on a thread that has a private mount namespace, which the processes that it starts inherit.
func runInMountNamespace(fn func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // the thread ends with the goroutine
		err := unix.Unshare(unix.CLONE_NEWNS)
		if err == nil {
			err = unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "")
		}
		if err == nil {
			err = fn()
		}
		result <- err
	}()
	return <-result
}

const expectedMappingVariable = "LAYER_TEST_MAPPING"

func TestMappingIsAsExpected(t *testing.T) {
	mapping := idmap.DetectMapping()
	if expected := os.Getenv(expectedMappingVariable); expected != "" {
		requireEqual(t, mapping.Key(), expected)
	}
	requireEqual(t, mapping.Advice == "", mapping.HasSubordinateIDs())
}

// TestUnprivilegedUsers repeats the tests in which owners and modes matter as nobody, who gets an /etc/subuid and /etc/subgid.
func TestUnprivilegedUsers(t *testing.T) {
	const nobodyID = 65534
	requireRoot(t)
	t.Parallel()
	for key, ranges := range map[string]string{"65534.65534": "", "65534.65534-900000.900000": "nobody:900000:65536\n"} {
		t.Run(key, func(t *testing.T) {
			t.Parallel()
			if _, err := exec.LookPath("newuidmap"); err != nil {
				skipTest(t, err.Error())
			}
			dir := t.TempDir()
			program := filepath.Join(dir, "layer.test")
			self, err := os.Executable()
			requireSuccess(t, err)
			requireSuccess(t, exec.Command("install", "-m", "755", self, program).Run())
			requireSuccess(t, errors.Join(os.Chmod(filepath.Dir(dir), 0o755), os.Chown(dir, nobodyID, nobodyID)))
			writeFiles(t, dir, "ranges", ranges)
			cmd := exec.Command(program, "-test.run=TestMapping|Fidelity|RandomOperations|Discard|Adopt")
			cmd.Dir = dir
			cmd.Env = append(os.Environ(), "TMPDIR="+dir, "BERTH_TEST_STRICT=1", expectedMappingVariable+"="+key)
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobodyID, Gid: nobodyID}}
			requireSuccess(t, runInMountNamespace(func() error {
				for _, path := range []string{"/etc/subuid", "/etc/subgid"} {
					if err := unix.Mount(filepath.Join(dir, "ranges"), path, "", unix.MS_BIND, ""); err != nil {
						return err
					}
				}
				if output, err := cmd.CombinedOutput(); err != nil {
					return fmt.Errorf("%w\n%s", err, output)
				}
				return nil
			}))
		})
	}
}
