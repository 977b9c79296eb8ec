package sandbox

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/berth/berth/internal/sandbox/store"
)

func (f fixture) createSandbox(options Options) {
	f.Helper()
	client := f.newClient(options)
	f.requireNoError(client.Attach(f.Context()))
	client.closeSession()
}

// purgeExisting is berth.Purge.
func (f fixture) purgeExisting(options Options) error {
	f.Helper()
	options.Home = f.engine.Root
	profile, err := LoadProfile(options)
	f.requireNoError(err)
	profile.Backends = f.engine.NewRegistry()
	client, err := profile.NewClient(ExistingOnly)
	f.requireNoError(err)
	return client.Operations().Purge(f.Context())
}

func TestRepeatedPurgeDeletesOneSandbox(t *testing.T) {
	parentDir := t.TempDir()
	projectDir := filepath.Join(parentDir, "project")
	if err := os.Mkdir(projectDir, 0o700); err != nil {
		t.Fatal(err)
	}
	project := Options{Task: "default", Dir: projectDir, MountDir: true}
	namedProject := Options{Task: "web", Dir: projectDir, MountDir: true}
	namedParent := Options{Task: "web", Dir: parentDir, MountDir: true}
	for name, test := range map[string]struct{ purged, kept, selector Options }{
		"no project":               {project, Options{Task: "default", NoProject: true}, Options{Dir: projectDir}},
		"parent directory":         {namedProject, namedParent, Options{Task: "web", Dir: projectDir}},
		"task with both sandboxes": {Options{Task: "web", NoProject: true}, namedProject, Options{Task: "web", Dir: projectDir}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.createSandbox(test.kept)
			f.createSandbox(test.purged)
			f.requireNoError(f.purgeExisting(test.selector))
			if err := f.purgeExisting(test.selector); !errors.Is(err, store.ErrNoSandbox) {
				t.Errorf("the second purge returned %v, expected ErrNoSandbox", err)
			}
			f.requireNoError(f.purgeExisting(test.kept))
		})
	}
}

func TestSandboxWithoutATombstoneBlocksTheFallback(t *testing.T) {
	for name, edit := range map[string]func(*store.Record){
		"expired": func(record *store.Record) { record.Expiry.Deadline = time.Now().Add(-time.Hour) },
		"removed by 1.0": func(record *store.Record) {
			record.Format = 1
			record.Phase = store.PhaseRemoved
			record.LastUsed = time.Now().Add(time.Hour)
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			projectDir := t.TempDir()
			fallback := f.newClient(Options{Task: "default", NoProject: true})
			f.requireNoError(fallback.Attach(t.Context()))
			project := f.newClient(Options{Task: "default", Dir: projectDir, MountDir: true})
			f.requireNoError(project.Attach(t.Context()))
			record, err := project.Identity.ReadExisting()
			f.requireNoError(err)
			edit(record)
			f.requireNoError(record.Save())
			err = fallback.Identity.CheckFallback(store.Selector{Dir: projectDir}, project.resolver.profile.Config)
			if !errors.Is(err, store.ErrNoSandbox) {
				t.Errorf("CheckFallback returned %v, expected ErrNoSandbox", err)
			}
		})
	}
}

func TestTombstonesDoNotAccumulate(t *testing.T) {
	f := newFixture(t)
	projectDir := t.TempDir()
	for _, task := range []string{"default", "fork-1", "fork-2"} {
		options := Options{Task: task, Dir: projectDir, MountDir: true}
		f.createSandbox(options)
		f.requireNoError(f.purgeExisting(options))
	}
	profile, err := LoadProfile(Options{Home: f.engine.Root})
	f.requireNoError(err)
	assertCountAfterSweep := func(expected int) {
		t.Helper()
		store.RemoveStaleFiles(t.Context(), profile.Config)
		if entries, _ := os.ReadDir(filepath.Join(f.engine.Root, "removed-projects")); len(entries) != expected {
			t.Errorf("the tombstones are %v, expected %d", entries, expected)
		}
	}
	assertCountAfterSweep(1)
	f.requireNoError(os.Remove(projectDir))
	assertCountAfterSweep(0)
}
