package shell

import (
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/wire"
)

func TestTimeoutCoversTheLoginWhichContinues(t *testing.T) {
	f := newFixture(t)
	requireNoError(t, unix.Mkfifo(f.getPath("home/gate"), 0o600))
	f.writeFile("home/.profile", "echo started >>~/log; read -r value <~/gate")
	for range 2 { // the first call starts the login, and the second waits for it
		result := f.exec(wire.ExecRequest{Timeout: 10 * time.Millisecond}, "touch ran")
		if !result.TimedOut || result.ExitCode != wire.ExitTimeout || !result.hasNotice("did not run") || result.Cwd != f.getPath("work") {
			t.Fatalf("got %+v", result)
		}
	}
	f.writeFile("home/gate", "complete\n")
	f.assertOutput("echo $value; cat ~/log; ls", "complete\nstarted\nsub")
}

func TestLocaleInLocpathIsApplied(t *testing.T) {
	f := newFixture(t)
	const locale, printLength = "private.UTF-8", `text=$'\xc3\xa9'; echo ${#text}`
	if err := os.CopyFS(f.getPath("locales/"+locale), os.DirFS("/usr/lib/locale/C.utf8")); err != nil {
		t.Skipf("the system has no compiled C.utf8 locale: %v", err)
	}
	env := []wire.Variable{{Name: "LANG", Value: []byte(locale)}, {Name: "LOCPATH", Value: []byte(f.getPath("locales"))}}
	f.assertOutput(printLength, "2")
	if result := f.exec(wire.ExecRequest{Shell: "other", Env: env}, printLength); result.stdout != "1\n" {
		t.Errorf("with the command's own variables: got %+v", result)
	}
	f.vars.Update(env)
	f.assertOutput(printLength, "1")
	f.run("exit")
	f.assertOutput(printLength, "1")
}
