package maintenance

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backend/backendtest"
	"github.com/berth/berth/internal/sandbox"
	"github.com/berth/berth/internal/sandbox/store"
)

var workContents = backendtest.Contents{Files: "work", Packages: "installed"}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func loadProfile(t *testing.T, engine *backendtest.Engine, options sandbox.Options) sandbox.Profile {
	t.Helper()
	options.Home = engine.Root
	options.Backend = backendtest.Name
	options.NoConfig = true
	profile, err := sandbox.LoadProfile(options)
	requireNoError(t, err)
	profile.Backends = engine.NewRegistry()
	return profile
}

// startSandbox attaches to the sandbox that options select, as a process that then exits.
func startSandbox(t *testing.T, engine *backendtest.Engine, options sandbox.Options) backend.Sandbox {
	t.Helper()
	client, err := loadProfile(t, engine, options).NewClient(sandbox.CreateIfMissing)
	requireNoError(t, err)
	requireNoError(t, client.Attach(t.Context()))
	requireNoError(t, client.Close())
	record, err := client.Identity.ReadExisting()
	requireNoError(t, err)
	return record.Sandbox
}

// forEachFault runs test without a fault, and then with each kind of fault at each step that it took.
func forEachFault(test func(backendtest.Fault) (steps []string)) {
	for index := range test(backendtest.Fault{}) {
		for _, kill := range []bool{false, true} {
			test(backendtest.Fault{Step: index + 1, Kill: kill})
			test(backendtest.Fault{Step: index + 1, Kill: kill, AfterEffect: true})
		}
	}
}

func TestReapParksAnExitedSandboxAndLosesNothing(t *testing.T) {
	forEachFault(func(fault backendtest.Fault) []string {
		engine := backendtest.NewEngine(t)
		options := sandbox.Options{Task: "a"}
		started := startSandbox(t, engine, options)
		engine.WriteContents(started, workContents)
		engine.SetState(started, backend.Stopped)
		reap := func() error {
			_, err := Reap(t.Context(), loadProfile(t, engine, sandbox.Options{}), ReapOptions{})
			return err
		}
		steps, _ := engine.RunWithFault(fault, reap)
		requireNoError(t, reap())
		summaries, err := loadProfile(t, engine, options).ListSandboxes(t.Context())
		if err != nil || len(summaries) != 1 || summaries[0].State != sandbox.Parked {
			t.Errorf("%+v in %v: listed %+v, %v", fault, steps, summaries, err)
		}
		if contents := engine.ReadContents(startSandbox(t, engine, options)); contents != workContents {
			t.Errorf("%+v in %v: it holds %+v", fault, steps, contents)
		}
		return steps
	})
}

func TestMoveAllCanBeRepeatedAfterAFault(t *testing.T) {
	forEachFault(func(fault backendtest.Fault) []string {
		engine := backendtest.NewEngine(t)
		for _, name := range []string{"old", "new"} {
			requireNoError(t, os.MkdirAll(filepath.Join(engine.Root, "profiles", name), 0o700))
		}
		engine.WriteContents(startSandbox(t, engine, sandbox.Options{Profile: "old", Task: "a"}), workContents)
		move := func() error {
			return MoveAll(t.Context(), loadProfile(t, engine, sandbox.Options{Profile: "old"}), "new")
		}
		steps, _ := engine.RunWithFault(fault, move)
		requireNoError(t, move())
		if contents := engine.ReadContents(startSandbox(t, engine, sandbox.Options{Profile: "new", Task: "a"})); contents != workContents {
			t.Errorf("%+v in %v: it holds %+v", fault, steps, contents)
		}
		return steps
	})
}

func TestPruneSkipsSandboxesInUse(t *testing.T) {
	engine := backendtest.NewEngine(t)
	sandboxes := map[string]backend.Sandbox{}
	for _, task := range []string{"idle", "busy", "paused", "used later", "busy later"} {
		sandboxes[task] = startSandbox(t, engine, sandbox.Options{Task: task})
		requireNoError(t, os.Chtimes(filepath.Join(sandboxes[task].Dir, "sandbox.json"), time.Time{}, time.Now().Add(-2*time.Hour)))
	}
	engine.SetBusy(sandboxes["busy"])
	engine.SetState(sandboxes["paused"], backend.Paused)
	profile := loadProfile(t, engine, sandbox.Options{})
	unused, err := ListUnused(t.Context(), profile, time.Hour)
	if err != nil || len(unused) != 3 {
		t.Fatalf("listed %+v, %v", unused, err)
	}
	startSandbox(t, engine, sandbox.Options{Task: "used later"})
	engine.SetBusy(sandboxes["busy later"])
	pruned, err := Prune(t.Context(), profile, unused)
	if err != nil || len(pruned) != 1 || pruned[0].Task != "idle" || engine.CountResources() != 4 {
		t.Errorf("pruned %+v, %v", pruned, err)
	}
}

func TestDecideCleanup(t *testing.T) {
	now := time.Now()
	records := []*store.Record{
		{Phase: store.PhaseCreated, Sandbox: backend.Sandbox{Name: "persistent", InstanceID: "K"}},
		{Phase: store.PhaseCreated, Sandbox: backend.Sandbox{Name: "private", InstanceID: "P", Private: true}},
	}
	expired := backend.Status{State: backend.Stopped, Ended: now.Add(-time.Second)}
	for name, test := range map[string]struct {
		status            backend.Status
		owner, instanceID string
		hasDamagedRecord  bool
		expected          string
	}{
		"exited long ago":         {expired, "persistent", "K", false, "park sandbox"},
		"just exited":             {backend.Status{State: backend.Stopped, Ended: now}, "persistent", "K", false, ""},
		"of unknown age":          {backend.Status{State: backend.Stopped}, "persistent", "K", false, ""},
		"running again":           {backend.Status{State: backend.Running, Ended: expired.Ended}, "persistent", "K", false, ""},
		"a helper":                {expired, "persistent", "", false, "remove helper"},
		"a copy with its labels":  {expired, "copy", "K", false, ""},
		"private":                 {expired, "private", "P", false, ""},
		"without a record":        {expired, "lost", "L", false, "park container without a record"},
		"its record may be there": {expired, "lost", "L", true, ""},
	} {
		container := backend.ContainerInfo{Status: test.status, Owner: test.owner, InstanceID: test.instanceID}
		actual := ""
		if decided := decideCleanup(container, records, now, !test.hasDamagedRecord); decided != nil {
			actual = decided.Action + " " + decided.What
		}
		if actual != test.expected {
			t.Errorf("%s: got %q, expected %q", name, actual, test.expected)
		}
	}
}
