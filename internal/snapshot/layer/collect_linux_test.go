package layer_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berth/berth/internal/backoff"
	"github.com/berth/berth/internal/snapshot/layer"
)

func fillDraft(draft layer.Draft) error {
	return os.WriteFile(filepath.Join(draft.TreeDir, "file"), []byte("content"), 0o644)
}

// createLeasedLayer creates a layer that only the lease at path references.
func (f *fixture) createLeasedLayer(path string) layer.ID {
	f.t.Helper()
	session := f.newSession()
	defer session.Close()
	id := layer.NewID()
	requireSuccess(f.t, session.Create(f.t.Context(), id, fillDraft))
	requireSuccess(f.t, os.MkdirAll(filepath.Dir(path), 0o700))
	requireSuccess(f.t, f.SetLease(f.t.Context(), path, []layer.ID{id}, nil))
	return id
}

func waitUntil(t *testing.T, description string, condition func() bool) {
	t.Helper()
	polling := backoff.Policy{Initial: time.Millisecond, Max: 50 * time.Millisecond, Factor: 2, Timeout: time.Minute}
	if !polling.WaitUntil(t.Context(), condition) {
		t.Fatalf("timed out waiting until %s", description)
	}
}

// isEmpty reports whether the store has no layer and no trash, and no session but the fixture's.
func (f *fixture) isEmpty() bool {
	paths, _ := filepath.Glob(filepath.Join(f.Dir(), "*", "*"))
	return len(paths) == 1
}

func TestLeasesSurviveRenamesAndBackups(t *testing.T) {
	f := newFixtureIn(t, mountFilesystem(t, "tmpfs", ""))
	ids := []layer.ID{
		f.createLeasedLayer(filepath.Join(f.sandboxDir, "root.lease")),
		f.createLeasedLayer(filepath.Join(f.sandboxDir, "private", "nonce", "snapshots", "id", "root.lease")),
		f.createLeasedLayer(filepath.Join(f.HoldersDir(), "images", "name.lease")),
	}
	slices.Sort(ids)
	requireSameLines(t, "the store", f.collectLayers(), ids)
	requireSuccess(t, os.Rename(filepath.Join(f.root, "default"), filepath.Join(f.root, "renamed")))
	requireSameLines(t, "the store of a renamed profile", f.collectLayers(), ids)

	backup := newFixture(t)
	requireSuccess(t, exec.Command("cp", "-R", filepath.Join(f.root, "renamed"), backup.root).Run())
	requireSuccess(t, exec.Command("cp", "-R", filepath.Join(f.Dir(), "layers"), f.HoldersDir(), backup.Dir()).Run())
	requireSameLines(t, "the backup", backup.collectLayers(), ids)
	requireSuccess(t, os.RemoveAll(filepath.Join(backup.root, "renamed")))
	requireEqual(t, len(backup.collectLayers()), 1)
}

func TestSetLeaseRejectsWhatWouldLoseLayers(t *testing.T) {
	f := newFixture(t)
	writeFiles(t, f.sandboxDir, "workspace/own.lease", "a sandbox's own file")
	for _, path := range []string{"root.json", "workspace/root.lease", "../root.lease"} {
		if f.SetLease(t.Context(), filepath.Join(f.sandboxDir, path), nil, nil) == nil {
			t.Errorf("SetLease accepted %s", path)
		}
	}
	err := f.SetLease(t.Context(), filepath.Join(f.sandboxDir, "root.lease"), []layer.ID{layer.NewID()}, nil)
	requireEqual(t, errors.Is(err, layer.ErrMissing), true)
	leases, err := f.ListLeases()
	requireSuccess(t, err)
	requireEqual(t, len(leases), 0)
}

func TestUnreadableLeaseStopsCollection(t *testing.T) {
	f := newFixtureIn(t, mountFilesystem(t, "tmpfs", ""))
	path := filepath.Join(f.sandboxDir, "root.lease")
	id := f.createLeasedLayer(path)
	for _, content := range []string{"", "{}", `{"format": 2}`} {
		writeFiles(t, f.sandboxDir, "root.lease", content)
		if _, err := f.Collect(t.Context()); err == nil || !strings.Contains(err.Error(), path) {
			t.Errorf("Collect returned %v for the lease %q, expected an error that names it", err, content)
		}
		requireSuccess(t, f.Verify(t.Context(), id))
	}
}

func TestConcurrentCreatorsFillOnce(t *testing.T) {
	f := newFixture(t)
	id := f.DeriveID("content")
	var fillCount atomic.Int32
	var creators errgroup.Group
	for range 8 {
		creators.Go(func() error {
			return f.session.Create(t.Context(), id, func(draft layer.Draft) error {
				fillCount.Add(1)
				return fillDraft(draft)
			})
		})
	}
	requireSuccess(t, creators.Wait())
	requireEqual(t, fillCount.Load(), 1)
	requireSameLines(t, "the store", f.collectLayers(), []layer.ID{id}) // it is pinned
	requireEqual(t, f.Size([]layer.ID{id, id}), f.Size([]layer.ID{id}))
}

func TestDiscardDeletesInTheBackground(t *testing.T) {
	f := newFixture(t)
	live := f.newFidelityTree()
	f.runScript(live, deepPathScript+"; chmod 0 .")
	requireSuccess(t, f.Discard(t.Context(), live.LiveDir, f.newPath()))
	_, err := os.Lstat(live.LiveDir)
	requireEqual(t, errors.Is(err, fs.ErrNotExist), true)
	waitUntil(t, "the trash is empty", f.isEmpty)
}

func TestLayerFromBeforeAPowerFailureIsVerified(t *testing.T) {
	f := newFixture(t)
	id := layer.NewID()
	markPath := filepath.Join(filepath.Dir(f.Path(id)), "unsynced")
	simulateReboot := func() {
		_ = os.Remove(markPath)
		requireSuccess(t, os.Symlink("boot-earlier", markPath))
	}
	requireSuccess(t, f.session.Create(t.Context(), id, fillDraft))
	simulateReboot()
	requireSuccess(t, f.Verify(t.Context(), id))

	simulateReboot()
	requireSuccess(t, os.Truncate(filepath.Join(f.Path(id), "file"), 0))
	requireEqual(t, errors.Is(f.Verify(t.Context(), id), layer.ErrDamaged), true)
	requireSuccess(t, f.session.Create(t.Context(), id, fillDraft))
	requireEqual(t, f.readFile(layer.Chain{id}, "file"), "content")
}

const saveLoopCommand = "save-loop"

// runSaveLoop changes, saves and leases a tree until it is killed, and prints a line before each step.
func runSaveLoop(sandboxDir string) error {
	ctx := context.Background()
	store := layer.Open(filepath.Dir(filepath.Dir(sandboxDir)), findProgram)
	live := layer.SaveOptions{LiveDir: filepath.Join(sandboxDir, "workspace"), IndexPath: filepath.Join(sandboxDir, "index")}
	for index := 0; ; index++ {
		var session *layer.Session
		var chain layer.Chain
		version := string(layer.NewID())
		steps := []func() error{
			func() error { return os.WriteFile(filepath.Join(live.LiveDir, "version"), []byte(version), 0o644) },
			func() (err error) { session, err = store.NewSession(); return err },
			func() (err error) { chain, err = session.Save(ctx, live); return err },
			func() (err error) { chain, err = session.Merge(ctx, chain, index%2); return err },
			func() error { return store.SetLease(ctx, filepath.Join(sandboxDir, "tree.lease"), chain, version) },
			func() error { session.Close(); return nil },
			func() error { _, err := store.Collect(ctx); return err },
		}
		for _, runStep := range steps {
			fmt.Println()
			if err := runStep(); err != nil {
				return err
			}
		}
	}
}

func TestKilledProcessesLoseAndLeakNoLayer(t *testing.T) {
	f := newFixtureIn(t, mountFilesystem(t, "tmpfs", ""))
	self, err := os.Executable()
	requireSuccess(t, err)
	t.Run("sandboxes", func(t *testing.T) {
		for sandboxIndex := range 2 {
			t.Run(strconv.Itoa(sandboxIndex), func(t *testing.T) {
				t.Parallel()
				sandboxDir := filepath.Join(f.root, "killed", strconv.Itoa(sandboxIndex))
				writeFiles(t, sandboxDir, "workspace/constant", "constant")
				for stepCount := 8; stepCount < 15; stepCount++ {
					killAfterSteps(t, exec.Command(self, saveLoopCommand, sandboxDir), stepCount)
					var version string
					lease, err := layer.ReadLease(filepath.Join(sandboxDir, "tree.lease"), &version)
					requireSuccess(t, err)
					reader := *f
					reader.t = t
					reader.collectLayers()
					requireEqual(t, reader.readFile(lease.Layers, "version"), version)
					requireEqual(t, reader.readFile(lease.Layers, "constant"), "constant")
				}
			})
		}
	})
	requireSuccess(t, os.RemoveAll(filepath.Join(f.root, "killed")))
	f.collectLayers()
	requireEqual(t, f.isEmpty(), true)
}

// killAfterSteps starts cmd, and sends it SIGKILL once it has printed stepCount lines.
func killAfterSteps(t *testing.T, cmd *exec.Cmd, stepCount int) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.StdoutPipe()
	requireSuccess(t, err)
	requireSuccess(t, cmd.Start())
	for lines := bufio.NewScanner(stdout); stepCount > 0 && lines.Scan(); {
		stepCount--
	}
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
	requireEqual(t, stderr.String(), "")
}
