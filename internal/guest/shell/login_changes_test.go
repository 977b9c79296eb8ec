package shell

import (
	"strings"
	"testing"

	"github.com/berth/berth/internal/guest/proc"
	"github.com/berth/berth/internal/wire"
)

// runInTerminal types text into a new interactive shell, and returns what text has printed.
func (f *fixture) runInTerminal(text string, env ...wire.Variable) string {
	f.t.Helper()
	stdio, err := proc.OpenTerminal(wire.TerminalSize{})
	requireNoError(f.t, err)
	defer stdio.Close()
	launched, err := f.manager.Launch(f.t.Context(), Launch{Interactive: true, Stdio: stdio, Env: env})
	requireNoError(f.t, err)
	defer launched.Close()
	launched.Resume()
	requireNoError(f.t, stdio.WriteInput(f.t.Context(), []byte("{ "+text+"; } >~/printed; exit\n")))
	stdio.CopyUntilExit(new(strings.Builder), launched.Child)
	return strings.TrimSuffix(f.run("cat ~/printed").stdout, "\n")
}

func TestTerminalSourcesOnlyChangedLoginFiles(t *testing.T) {
	f := newFixture(t)
	f.writeFile("home/.profile", "RUNS=x$RUNS; [ ! -f ~/.bashrc ] || . ~/.bashrc")
	f.vars.Update([]wire.Variable{{Name: "CONFIGURED", Value: []byte("config")}})
	f.run("cd sub; KEPT=command")
	f.writeFile("home/.bashrc", "ADDED=file CONFIGURED=file OWN=file; cd /")
	for _, phase := range []string{"before", "after"} {
		actual := f.runInTerminal("echo $RUNS $ADDED $KEPT $CONFIGURED $OWN $PWD", wire.Variable{Name: "OWN", Value: []byte("own")})
		if expected := "x file command config own " + f.getPath("work/sub"); actual != expected {
			t.Errorf("%s a restart, the terminal printed %q, expected %q", phase, actual, expected)
		}
		f.assertOutput("echo $RUNS$ADDED", "x")
		f.restart()
		f.vars.Update([]wire.Variable{{Name: "CONFIGURED", Value: []byte("config")}})
	}
}

func TestTerminalSourcesTheFirstLoginFileAfterARestart(t *testing.T) {
	f := newFixture(t)
	f.run("echo ADDED=file >~/.bashrc; KEPT=command")
	f.restart()
	if actual, expected := f.runInTerminal("echo $ADDED $KEPT"), "file command"; actual != expected {
		t.Errorf("the terminal printed %q, expected %q", actual, expected)
	}
}
