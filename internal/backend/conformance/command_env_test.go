package conformance

import (
	"errors"
	"strings"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
)

func TestVariablesOfOneCommandDoNotStay(t *testing.T) {
	t.Parallel()
	applies := func(target testbed.Target) bool { return target.Name == "native" || !target.Bash }
	testbed.EachIf(t, applies, func(t *testing.T, fixture *testbed.Fixture) {
		sandbox := fixture.Open("")
		const value = "two\nlines, 'quotes' and $(no expansion)"
		env := map[string]string{"NEW": value, "EXPORTED": "inner", "PLAIN": "inner"}
		testbed.Sh(t, sandbox, "export EXPORTED=outer; PLAIN=outer")
		for _, ending := range []string{
			"true", "export NEW=changed EXPORTED=changed", "unset PLAIN EXPORTED", "readonly NEW PLAIN", "exit 3", "kill -9 $$", "set -eu; false",
		} {
			result, err := sandbox.Exec(t.Context(), berth.Command{Text: `sh -c 'printf %s "$NEW $EXPORTED $PLAIN"'; ` + ending, Env: env})
			testbed.Must(t, err)
			testbed.Equal(t, result.Stdout.Text, value+" inner inner")
			const check = `echo ${NEW-unset} $EXPORTED $PLAIN; sh -c 'echo $EXPORTED ${PLAIN-unexported}'`
			if output := testbed.Sh(t, sandbox, check); output != "unset outer outer\nouter unexported\n" {
				t.Errorf("after %q the shell has %q", ending, output)
			}
		}

		const token = "one-command-s3cret"
		secretEnv := map[string]string{"API_TOKEN": token}
		result, err := sandbox.Exec(t.Context(), berth.Command{Text: "cd /tmp; KEPT=yes; echo $API_TOKEN", Env: secretEnv, Mask: true})
		testbed.Must(t, err)
		if strings.Contains(result.Stdout.Text+fixture.OK("audit"), token) {
			t.Errorf("the value is not masked: %s", result.Stdout)
		}
		testbed.Must(t, sandbox.Stop(t.Context()))
		testbed.Equal(t, testbed.Sh(t, sandbox, "echo $KEPT ${API_TOKEN-unset}"), "yes unset\n")
		testbed.Equal(t, fixture.OK("exec", "--env", "A=b=c", "echo $A"), "b=c\n")

		for _, name := range []string{"", "A;B", "PWD"} {
			_, err := sandbox.Exec(t.Context(), berth.Command{Text: "true", Env: map[string]string{name: "a"}})
			if !errors.Is(err, berth.ErrInvalid) {
				t.Errorf("the name %q gave %v, expected ErrInvalid", name, err)
			}
		}
	})
}

func TestFileCallsAndPortsOfAnotherUser(t *testing.T) {
	t.Parallel()
	applies := func(target testbed.Target) bool { return target.Name == "docker" }
	testbed.EachIf(t, applies, func(t *testing.T, fixture *testbed.Fixture) {
		sandbox := openAsUnprivilegedUser(t, fixture)
		write := func(user string) error {
			files := sandbox.Files(berth.FileOptions{User: user})
			_, err := files.Write(t.Context(), "/etc/written", strings.NewReader("text"), berth.WriteOptions{})
			return err
		}
		testbed.Equal(t, errors.Is(write(""), berth.ErrFileDenied), true)
		testbed.Equal(t, errors.Is(write("root\n{}"), berth.ErrInvalid), true)
		testbed.Must(t, write("root"))
		testbed.Equal(t, testbed.Sh(t, sandbox, "stat -c %U /etc/written"), "root\n")

		runAs(t, sandbox, "root", portServer)
		startServer(t, sandbox)
		ports, err := sandbox.ListPorts(t.Context())
		testbed.Must(t, err)
		if len(ports) != 2 {
			t.Errorf("got the ports %+v, expected one of each user", ports)
		}
	})
}
