package conformance

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/berth/berth"
	_ "github.com/berth/berth/internal/rapidseed"
	"github.com/berth/berth/internal/testbed"
)

// showState prints all that the generated commands can change.
const showState = `declare -p A B C L M 2>/dev/null; declare -f f g; alias p q 2>/dev/null; umask; echo "$PWD"; printenv A B C`

func newCommandGenerator() *rapid.Generator[string] {
	name, function, alias := rapid.SampledFrom([]string{"A", "B", "C"}), rapid.SampledFrom([]string{"f", "g"}), rapid.SampledFrom([]string{"p", "q"})
	text := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"a", " ", "'", `"`, "\\", "$", "\n", "\t", "`", "é", "\xff", "\x01", "\x1b", "!", "*", "]", ")", "=", ";", "#", "declare -x Z"}), 0, 6),
		func(parts []string) string { return quote(strings.Join(parts, "")) })
	simple := rapid.Custom(func(t *rapid.T) string {
		n, v := name.Draw(t, "name"), text.Draw(t, "text")
		return rapid.SampledFrom([]string{
			n + "=" + v, "export " + n + "=" + v, "export " + n, "unset " + n, n + "+=" + v, ": ${" + n + ":=" + v + "}", "read -r " + n + " <<<" + v,
			"printf -v " + n + " %s " + v, "for " + n + " in 1 2; do :; done", "((C=7))", "echo $((B=3))", n + "=" + v + " true", "eval " + quote(n+"="+v),
			"L+=(" + v + ")", "declare -A M; M[k" + v + "]=" + v, "unset 'L[0]'",
			`echo "$` + n + `"`, "printf %s " + v, "echo " + v + " >&2", "false", "(exit 7)", "true | false", "test -n \"$" + n + "\"",
			"cd /etc", "cd /usr/bin", "cd ..", "umask 077", "umask 022",
		}).Draw(t, "simple")
	})
	return rapid.Custom(func(t *rapid.T) string {
		a, b, f, p := simple.Draw(t, "a"), simple.Draw(t, "b"), function.Draw(t, "function"), alias.Draw(t, "alias")
		return rapid.SampledFrom([]string{
			a, a, a, a + "; " + b, a + " && " + b, a + " || " + b, a + "\n" + b, "if " + a + "; then " + b + "; fi", "( " + a + " ); " + b, "! " + a,
			f + "() { " + a + "; }", "function " + f + " { " + a + "; }", f + " 2>/dev/null", "x=" + f + "; $x 2>/dev/null", "unset -f " + f,
			"f() { g() { " + a + "; }; }", "alias " + p + "=" + quote(a), p + " 2>/dev/null", "unalias " + p + " 2>/dev/null",
		}).Draw(t, "command")
	})
}

func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// TestShellMatchesPlainBash runs the same commands as one bash script, and one by
// one in a Berth shell that is killed at random between them.
func TestShellMatchesPlainBash(t *testing.T) {
	testbed.EachIf(t, func(target testbed.Target) bool { return target.Name == "docker" || target.Name == "local" }, func(t *testing.T, fixture *testbed.Fixture) {
		sandbox, shells := fixture.Open(""), 0
		rapid.Check(t, func(t *rapid.T) {
			shells++
			run := func(shell, text, stdin string) berth.Result {
				res, err := sandbox.Exec(t.Context(), berth.Command{Shell: shell, Text: text, MergeStderr: true, Stdin: strings.NewReader(stdin)})
				if err != nil {
					t.Fatal(err)
				}
				return res
			}
			shell, script, got := strconv.Itoa(shells), "shopt -s expand_aliases\n", ""
			for _, text := range append(append([]string{"cd /"}, rapid.SliceOfN(newCommandGenerator(), 1, 12).Draw(t, "commands")...), "exit",
				showState) {
				if text == "exit" || rapid.IntRange(0, 5).Draw(t, "kill") == 0 {
					run(shell, rapid.SampledFrom([]string{"exit", "kill -9 $$", "exec true"}).Draw(t, "ending"), "")
				}
				if text != "exit" {
					res := run(shell, text, "")
					got += fmt.Sprintf("%s[%d]\n", res.Stdout, res.ExitCode)
					script += text + "\necho \"[$?]\"\n"
				}
			}
			run(shell, "kill -9 $$", "")
			if expected := run("plain", "bash -s", script).Stdout.Text; got != expected {
				t.Fatalf("script:\n%s\nBerth: %q\nbash:  %q", script, got, expected)
			}
		})
	})
}
