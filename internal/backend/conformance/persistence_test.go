package conformance

import (
	"errors"
	"path/filepath"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
)

func TestStopResetRemove(t *testing.T) {
	testbed.Each(t, func(t *testing.T, fixture *testbed.Fixture) {
		if _, err := berth.Find(fixture.Options()); !errors.Is(err, berth.ErrNoSandbox) {
			t.Fatalf("before it was made: %v", err)
		}
		fixture.OK("exec", `mkdir sub && cd sub && echo work >file; export A=1; sleep 600 & echo $! >pid`)
		testbed.Equal(t, fixture.OK("exec", `cat file; echo $A; `+buildCountAliveScript("pid")), "work\n1\n1\n")

		sandbox := fixture.Open("")
		state := func() berth.State {
			info, err := sandbox.Inspect(t.Context())
			testbed.Must(t, err)
			return info.State
		}
		testbed.Equal(t, state(), berth.Running)
		fixture.OK("stop")
		fixture.OK("stop")
		testbed.Equal(t, state(), berth.Stopped)
		var res berth.Result
		testbed.WaitUntil(t, "a connected client to attach again", func() bool {
			var err error
			if res, err = sandbox.Run(t.Context(), `cat file; echo $A`); !errors.Is(err, berth.ErrConnectionLost) {
				testbed.Must(t, err)
			}
			return err == nil
		})
		if res.Stdout.Text != "work\n1\n" || len(res.Notices) != 1 {
			t.Errorf("after a stop: %+v", res)
		}

		testbed.Must(t, sandbox.Reset(t.Context(), berth.ResetOptions{}))
		testbed.Equal(t, testbed.Sh(t, sandbox, `cat sub/file; echo "[$A]"`), "work\n[]\n")
		testbed.Must(t, sandbox.Remove(t.Context(), berth.RemoveOptions{}))
		testbed.Equal(t, fixture.OK("ls", "--json"), "[]\n")
		testbed.Equal(t, fixture.OK("exec", `cat sub/file; rm -r sub`), "work\n")

		fixture.OK("rm", "--purge", "--yes")
		if left, _ := filepath.Glob(filepath.Join(fixture.Home, "sandboxes", "[^.]*", "*")); len(left) > 0 {
			t.Errorf("left behind: %q", left)
		}
	})
}

func TestConfiguredVariables(t *testing.T) {
	testbed.Each(t, func(t *testing.T, fixture *testbed.Fixture) {
		const show = `echo "${LITERAL-unset} ${TOKEN-unset} ${URL-unset}"`
		with := func(token, text string) string {
			cmd := fixture.Command("exec", text)
			if token != "" {
				cmd.Env = append(cmd.Env, "TOKEN="+token)
			}
			return testbed.Run(t, cmd).Stdout
		}
		fixture.Set("docker_env", `{"LITERAL": 1.50, "TOKEN": "loses"}`, "docker_forward_env", `["TOKEN"]`)
		testbed.Equal(t, with("first'$ecret", `URL=https://$TOKEN@host; `+show), "1.50 first'$ecret https://first'$ecret@host\n")
		testbed.Equal(t, with("second-secret", show), "1.50 second-secret https://first'$ecret@host\n")

		fixture.Set("docker_env", `{}`)
		testbed.Equal(t, with("", `export TOKEN; `+show), "unset second-secret https://first'$ecret@host\n")

		// After a restart the guest has no value, until a caller brings one.
		fixture.OK("stop")
		testbed.Equal(t, with("", `cd /; `+show), "unset unset unset\n")
		testbed.Equal(t, with("third-secret", show), "unset third-secret https://third-secret@host\n")

		// A client that stays connected follows the files.
		sandbox := fixture.Open("")
		fixture.Write(filepath.Join(fixture.Home, ".env"), "export TOKEN=\"from-the-file\"\r\n")
		testbed.Equal(t, testbed.Sh(t, sandbox, "echo $TOKEN"), "from-the-file\n")
		masked, err := sandbox.Exec(t.Context(), berth.Command{Text: `printf from-the; sleep 0.05; echo "-file $URL"`, Mask: true})
		testbed.Must(t, err)
		testbed.Equal(t, masked.Stdout.Text, "[masked:TOKEN] https://[masked:TOKEN]@host\n")
		fixture.Set("docker_forward_env", `[]`)
		testbed.Equal(t, testbed.Sh(t, sandbox, `echo "${TOKEN-unset}"`), "unset\n")
	})
}

func TestGuestSurvivesDestructiveCommands(t *testing.T) {
	testbed.EachIf(t, isConfined, func(t *testing.T, fixture *testbed.Fixture) {
		sandbox := fixture.Open("")
		testbed.Sh(t, sandbox, `X=kept; touch /tmp/same-boot`)
		if testbed.Sh(t, sandbox, `echo $PPID`) != "1\n" {
			return // the promise is only for a guest that is PID 1
		}
		for _, crashCommand := range []string{
			`kill -9 -1`, `kill -9 0`, `for s in TERM INT HUP QUIT ABRT SEGV USR1 STOP KILL; do kill -$s 1; done`, `rm -rf /tmp/.[!.]* /run/* /var/tmp/*`,
		} {
			// Over stdio, the relay is one of the processes that die.
			if _, err := sandbox.Run(t.Context(), crashCommand); !errors.Is(err, berth.ErrConnectionLost) {
				testbed.Must(t, err)
			}
			testbed.Equal(t, fixture.OK("exec", `ls /tmp/same-boot; echo $X`), "/tmp/same-boot\nkept\n")
		}
	})
}
