package shell

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/berth/berth/internal/guest/proc"
	"github.com/berth/berth/internal/wire"
)

func TestStateSurvivesARestart(t *testing.T) {
	f := newFixture(t)
	f.run(`cd sub; umask 027; export exported=$'a\n\xff"'; local_value=1; list=(x 'y z'); alias hi='echo alias'
		shopt -s extglob; show() { echo "function $1"; }`)
	const query = `pwd; umask; printenv exported local_value; echo $local_value "${list[1]}"; hi; show 2; shopt -p extglob`
	expected := f.getPath("work/sub") + "\n0027\na\n\xff\"\n1 y z\nalias\nfunction 2\nshopt -s extglob"
	f.assertOutput(query, expected)
	f.restart()
	if cwd, err := f.manager.WorkingDir(""); cwd != f.getPath("work/sub") {
		t.Errorf("WorkingDir: got %q, %v", cwd, err)
	}
	f.assertOutput(query, expected)
}

func TestConfiguredVariableWinsOnlyWhenItChanges(t *testing.T) {
	f := newFixture(t)
	f.vars.Update([]wire.Variable{{Name: "MODE", Value: []byte("first")}})
	f.assertOutput("echo $MODE; MODE=overridden", "first")
	f.assertOutput("echo $MODE", "overridden")
	f.vars.Update([]wire.Variable{{Name: "MODE", Value: []byte("second")}})
	f.assertOutput("echo $MODE", "second")
	f.vars.Update(nil)
	f.assertOutput("echo ${MODE-unset}", "unset")
}

func TestCheckpointOmitsSecretsAndRestoresTheCurrentValue(t *testing.T) {
	f := newFixture(t)
	f.vars.Update([]wire.Variable{{Name: "TOKEN", Value: []byte("first-secret")}})
	f.run(`header="Bearer $TOKEN"`)
	f.restart()
	checkpoint, err := os.ReadFile(f.getPath("state/default.json"))
	if err != nil || strings.Contains(string(checkpoint), "first-secret") {
		t.Fatalf("the checkpoint is %q: %v", checkpoint, err)
	}
	if result := f.run("echo ${header-unset}"); result.stdout != "unset\n" || !result.hasNotice("supplies TOKEN") {
		t.Errorf("without the secret: got %+v", result)
	}
	f.vars.Update([]wire.Variable{{Name: "TOKEN", Value: []byte("second-secret")}})
	f.assertOutput("echo $header", "Bearer second-secret")
}

func TestUnreadableCheckpointIsPreserved(t *testing.T) {
	f := newFixture(t)
	requireNoError(t, os.Mkdir(f.getPath("state"), 0o700))
	f.writeFile("state/default.json", "{truncated")
	f.writeFile("state/newer.json", `{"format":2}`)
	if result := f.run("cat ../state/default.json.damaged"); result.stdout != "{truncated" || !result.hasNotice("unreadable") {
		t.Errorf("got %+v", result)
	}
	if _, err := wire.Exec.Call(t.Context(), f.conn, wire.ExecRequest{Shell: "newer"}); !errors.Is(err, wire.Unsupported) {
		t.Errorf("a newer format: got %v", err)
	}
	f.assertOutput("cat ../state/newer.json", `{"format":2}`)
}

func TestCommandGetsNoticesOfStartedShell(t *testing.T) {
	f := newFixture(t)
	requireNoError(t, os.Mkdir(f.getPath("state"), 0o700))
	f.writeFile("state/default.json", "{truncated")
	hasFiles := make(chan struct{})
	f.manager.Start(t.Context(), "", func() error {
		<-hasFiles
		return nil
	})
	f.writeFile("home/.bashrc", "echo login >>~/logins\n")
	close(hasFiles)
	if result := f.run("cat ~/logins"); result.stdout != "login\n" || !result.hasNotice("unreadable") {
		t.Errorf("the first command: got %+v", result)
	}
	if result := f.run("true"); len(result.Notices) > 0 {
		t.Errorf("the second command: got %+v", result)
	}
}

func TestStartWithoutFilesRunsNoLogin(t *testing.T) {
	f := newFixture(t)
	f.writeFile("home/.bashrc", "echo login >>~/logins\n")
	f.manager.Start(t.Context(), "", func() error { return errors.New("the disk is full") })
	f.waitForStart()
	if pids := f.manager.IdlePIDs(); len(pids) > 0 {
		t.Errorf("got the shells %v, expected none", pids)
	}
	if _, err := os.Stat(f.getPath("home/logins")); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the login has run: %v", err)
	}
}

func TestFirstCommandUsesPreloadedShell(t *testing.T) {
	f := newFixture(t)
	f.manager.Preload()
	if pids := f.manager.IdlePIDs(); len(pids) > 0 {
		t.Fatalf("without a checkpoint: got the shells %v", pids)
	}
	f.run("saved=1")
	f.stop()
	f.start()
	f.manager.Preload()
	pids := f.manager.IdlePIDs()
	if len(pids) != 1 {
		t.Fatalf("with a checkpoint: got the shells %v", pids)
	}
	f.assertOutput("echo $$ $saved", strconv.Itoa(pids[0])+" 1")
}

func TestRestoredShellHasNoLocaleThatItsStateLacks(t *testing.T) {
	f := newFixture(t)
	f.assertOutput("echo ${LANG-unset}", "unset")
}

func TestLoginReadsBashrcOnceAndDisablesPrompts(t *testing.T) {
	f := newFixture(t)
	f.writeFile("home/.profile", ". ~/.bashrc\n")
	f.writeFile("home/.bashrc", "case $- in *i*) ;; *) return;; esac\necho banner; count=x$count; export PAGER=less; alias rm='rm -i'\n")
	f.assertOutput("echo $count $PAGER; type -t rm", "x cat\nfile")
}

func TestLoginFileThatExitsIsSkipped(t *testing.T) {
	f := newFixture(t)
	f.writeFile("home/.profile", "exit 1\n")
	if result := f.run("echo alive"); result.stdout != "alive\n" || !result.hasNotice("started without them") {
		t.Errorf("got %+v", result)
	}
}

func TestEnvironmentHookRunsOncePerDirectory(t *testing.T) {
	f := newFixture(t)
	f.run(`_env_hook() { visited="$visited ${PWD##*/}"; }; PROMPT_COMMAND='echo prompt; _env_hook'`)
	f.run("cd sub")
	f.run("true")
	f.assertOutput("echo $visited", "work sub")
}

func TestLaunchStartsFromTheStateAndDoesNotChangeIt(t *testing.T) {
	f := newFixture(t)
	f.run("cd sub; value=shell; extra=shell")
	stdio, err := proc.OpenPipes()
	requireNoError(t, err)
	defer stdio.Close()
	launched, err := f.manager.Launch(t.Context(), Launch{
		Text: []byte("echo ${PWD##*/} $value $extra $fallback; value=changed; exit 4"), Stdio: stdio,
		Env:      []wire.Variable{{Name: "extra", Value: []byte("request")}},
		Defaults: map[string]string{"value": "default", "fallback": "default"},
	})
	requireNoError(t, err)
	defer launched.Close()
	launched.Resume()
	var output strings.Builder
	stdio.CopyUntilExit(&output, launched.Child)
	if output.String() != "sub shell request default\n" || launched.ExitCode() != 4 {
		t.Errorf("got %q and exit code %d", output.String(), launched.ExitCode())
	}
	f.assertOutput("echo $value $extra", "shell shell")
}

func TestPOSIXShellStateSurvivesARestart(t *testing.T) {
	f := newFixture(t)
	f.manager.dialect = posix{"/bin/sh"}
	f.run(`cd sub; export exported="it's"; value='a b'; exit 1`)
	f.restart()
	f.manager.dialect = posix{"/bin/sh"}
	f.assertOutput(`pwd; printenv exported; echo "$value"`, f.getPath("work/sub")+"\nit's\na b")
}
