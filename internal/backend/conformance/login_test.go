package conformance

import (
	"strings"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
)

func TestLoginFiles(t *testing.T) {
	// Only a confined sandbox has a home that a test may rewrite.
	testbed.EachIf(t, func(target testbed.Target) bool {
		return isConfined(target) && hasBash(target)
	}, func(t *testing.T, fixture *testbed.Fixture) {
		sandbox := fixture.Open("")
		inNewShell := func(name, bashrc, text string) berth.Result {
			testbed.Sh(t, sandbox, `echo '. ~/.bashrc' >~/.profile; printf %s `+quote(bashrc)+` >~/.bashrc`)
			res, err := sandbox.Exec(t.Context(), berth.Command{Shell: name, Text: text})
			testbed.Must(t, err)
			return res
		}
		const stock = "case $- in *i*) ;; *) return;; esac\necho noise; read answer\nN=$((N+1)); nvm(){ echo nvm; }; alias rm='rm -i'; export PAGER=less; cd /etc\n"
		res := inNewShell("stock", stock, `nvm; echo $N $PAGER; touch f; rm f; [ ! -e f ] && [ "$PWD" != /etc ]`)
		if res.Stdout.Text != "nvm\n1 cat\n" || res.ExitCode != 0 {
			t.Errorf("got %+v", res)
		}
		res = inNewShell("exits", "exec false\n", "echo ok")
		testbed.Equal(t, res.Stdout.Text, "ok\n")
		testbed.Contains(t, strings.Join(res.Notices, ""), "login files")
	})
}
