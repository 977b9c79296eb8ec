package sandbox

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backend/backendtest"
	"github.com/berth/berth/internal/memtemp"
	"github.com/berth/berth/internal/sandbox/store"
)

var (
	noContents    = backendtest.Contents{}
	workContents  = backendtest.Contents{Files: "work", Packages: "installed"}
	filesOnly     = backendtest.Contents{Files: "work"}
	savedContents = backendtest.Contents{Files: "saved work", Packages: "saved packages"}
)

func TestMain(m *testing.M) {
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "BERTH_") || strings.HasPrefix(name, "TERMINAL_") {
			_ = os.Unsetenv(name)
		}
	}
	os.Exit(memtemp.RunTests(m))
}

// fixture is a state root whose sandboxes run on a fake engine.
type fixture struct {
	*testing.T
	engine *backendtest.Engine
}

func newFixture(t *testing.T) fixture { return fixture{T: t, engine: backendtest.NewEngine(t)} }

func (f fixture) requireNoError(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// newClient stands for a new process. The task defaults to "main".
func (f fixture) newClient(options Options) *Client {
	f.Helper()
	options.Home = f.engine.Root
	options.Backend = backendtest.Name
	if options.Task == "" {
		options.Task = "main"
	}
	profile, err := LoadProfile(options)
	f.requireNoError(err)
	profile.Backends = f.engine.NewRegistry()
	client, err := profile.NewClient(CreateIfMissing)
	f.requireNoError(err)
	f.Cleanup(client.closeSession)
	return client
}

func (f fixture) getOperations() Operations { return f.newClient(Options{}).Operations() }

// attach returns the record of a task's sandbox, once that is running.
func (f fixture) attach(task string) *store.Record {
	f.Helper()
	client := f.newClient(Options{Task: task})
	f.requireNoError(client.Attach(f.Context()))
	defer client.closeSession()
	record, err := client.Identity.ReadExisting()
	f.requireNoError(err)
	return record
}

func (f fixture) writeContents(contents backendtest.Contents) backend.Sandbox {
	f.Helper()
	sandbox := f.attach("").Sandbox
	f.engine.WriteContents(sandbox, contents)
	return sandbox
}

// assertPurgeLeavesNothing purges the tasks, and checks the engine and the disk.
func (f fixture) assertPurgeLeavesNothing(tasks ...string) {
	f.Helper()
	var baseDir string
	for _, task := range tasks {
		client := f.newClient(Options{Task: task})
		baseDir = client.Identity.BaseDir
		if err := client.Operations().Purge(f.Context()); !errors.Is(err, store.ErrNoSandbox) {
			f.requireNoError(err)
		}
		client.Identity.GetExpiryIndex().RemoveIfEmpty() // as the expirer would
	}
	if entries, _ := os.ReadDir(baseDir); len(entries) > 0 || f.engine.CountResources() > 0 {
		f.Errorf("a purge left %v on disk and %d resources in the engine", entries, f.engine.CountResources())
	}
}
