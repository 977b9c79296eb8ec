package shell

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/berth/berth/internal/wire"
)

func TestAbortEndsPreloadedShell(t *testing.T) {
	f := newFixture(t)
	f.run("saved=1")
	f.stop()
	f.start()
	f.manager.Preload()
	pids := f.manager.IdlePIDs()
	if len(pids) != 1 {
		t.Fatalf("got the shells %v, expected one", pids)
	}
	f.manager.Abort()
	waitUntil(t, "the shell's process is gone", func() bool { return syscall.Kill(pids[0], 0) != nil })
}

func TestPreloadRestoresACheckpointThatHasConfiguredVariables(t *testing.T) {
	f := newFixture(t)
	variables := []wire.Variable{{Name: "CONFIGURED", Value: []byte("value")}}
	f.vars.Update(variables)
	f.run("saved=1")
	f.stop()
	f.start()
	f.vars.Update(variables)
	f.manager.Preload()
	if f.waitForStart().getState() == nil {
		t.Error("the checkpoint was not restored")
	}
	f.assertOutput("echo $saved $CONFIGURED", "1 value")
}

func TestPreloadRestoresTheCheckpointUnlessItsDirectoryIsMissing(t *testing.T) {
	f := newFixture(t)
	directory := filepath.Join(t.TempDir(), "cwd")
	f.run("saved=1; mkdir " + directory + "; cd " + directory)
	for _, isMissing := range []bool{false, true} {
		f.stop()
		if isMissing {
			_ = os.Remove(directory)
		}
		f.start()
		f.manager.Preload()
		if isRestored := f.waitForStart().getState() != nil; isRestored == isMissing {
			t.Errorf("isRestored is %v with isMissing %v", isRestored, isMissing)
		}
		_ = os.MkdirAll(directory, 0o700)
		f.assertOutput("echo $saved $PWD", "1 "+directory)
	}
}
