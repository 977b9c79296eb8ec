package shell

import (
	"os"
	"testing"

	"github.com/berth/berth/internal/shellword"
	"github.com/berth/berth/internal/wire"
)

func TestTrapsAndErrexitMatchPlainBash(t *testing.T) {
	f := newFixture(t)
	for _, text := range []string{
		`trap 'echo error' ERR; false`,
		`trap 'echo error' ERR; false && true`,
		`trap 'echo error' ERR; ! true`,
		`trap 'echo error' ERR; (exit 3); echo next $?`,
		`set -E; trap 'echo error' ERR; fail() { false; }; fail`,
		`set -e; trap 'echo error' ERR; false; echo unreachable`,
		`set -e; trap 'echo error' ERR; false && true`,
		`set -e; fail() { false; echo unreachable; }; fail`,
		`trap 'echo debug' DEBUG; true; false`,
		`trap 'echo return' RETURN; . /dev/null; false`,
		`trap 'echo exit $?' EXIT; false`,
		`set -e; trap 'echo exit $?' EXIT; false && true`,
		`set -e; trap 'echo exit $?; false; echo unreachable' EXIT`,
		`set -o pipefail; trap 'false | true; echo exit $?' EXIT`,
		`set -u; trap '(echo "$missing/") 2>/dev/null || echo rejected' EXIT`,
	} {
		expected := f.exec(wire.ExecRequest{Shell: "plain"}, "bash -c "+shellword.Quote(text))
		if result := f.run(text); result.stdout != expected.stdout || result.ExitCode != expected.ExitCode || result.stderr != "" {
			t.Errorf("%s: got %+v, expected %+v", text, result, expected)
		}
	}
}

func TestErrexitKeepsTheShellAfterAFailedAndList(t *testing.T) {
	f := newFixture(t)
	first := f.run("echo $$; set -e; false && true")
	if second := f.run("echo $$"); first.ExitCode != 1 || first.stdout != second.stdout {
		t.Errorf("got %+v, and then %+v", first, second)
	}
}

func TestDebugTrapRunsOnceAfterItsCommand(t *testing.T) {
	f := newFixture(t)
	for _, text := range []string{"true", "false"} {
		f.run("trap 'echo >>log' DEBUG; " + text)
		content, err := os.ReadFile(f.getPath("work/log"))
		if err != nil || len(content) != 2 {
			t.Errorf("%s: the trap ran %d times, expected 2: %v", text, len(content), err)
		}
		requireNoError(t, os.Remove(f.getPath("work/log")))
	}
}
