package conformance

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

// execWithEnv runs text from a new process whose environment includes the NAME=value pairs in env.
func execWithEnv(fixture *testbed.Fixture, text string, env ...string) testbed.Outcome {
	cmd := fixture.Command("exec", text)
	cmd.Env = append(cmd.Env, env...)
	return testbed.Run(fixture.T(), cmd)
}

func TestCheckpointKeepsCopiesOfPlainValues(t *testing.T) {
	testbed.EachIf(t, hasBash, func(t *testing.T, fixture *testbed.Fixture) {
		fixture.Set("docker_env", `{"ROOT": "/workspace", "MODE": "development"}`, "docker_forward_env", `["REGION", "STAGE"]`)
		const define = `clean() { echo /workspace/tmp; }; alias tmp='echo /workspace'; DB=app_$MODE; URL=s3.$REGION/$STAGE`
		testbed.Equal(t, execWithEnv(fixture, define, "REGION=eu-central-1", "STAGE=integration").Code, 0)
		fixture.OK("stop")
		fixture.Set("docker_env", `{"MODE": "production"}`)
		outcome := execWithEnv(fixture, `clean; tmp; echo $DB $URL $MODE ${ROOT-unset}`, "REGION=ap-south-1")
		testbed.Equal(t, outcome.Stdout, "/workspace/tmp\n/workspace\napp_development s3.eu-central-1/integration production unset\n")
	})
}

func TestCheckpointNeverEmptiesASecret(t *testing.T) {
	testbed.EachIf(t, hasBash, func(t *testing.T, fixture *testbed.Fixture) {
		const database = "postgres://app:opensesame@db/app"
		fixture.Set("docker_env", `{"DATABASE": "`+database+`"}`, "docker_forward_env", `["TOKEN"]`)
		const define = `eval "f() { echo f$TOKEN; }"; g() { echo g; }; alias a="echo a$TOKEN"; V=v$TOKEN; COPY=$DATABASE`
		const show = `f; g; a; echo ${V-unset} $COPY`
		testbed.Equal(t, execWithEnv(fixture, define, "TOKEN=first-value").Code, 0)

		// The secret is absent, then empty, then dropped from the config.
		for _, step := range []struct{ forwarded, pair string }{{`["TOKEN"]`, "X="}, {`["TOKEN"]`, "TOKEN="}, {`[]`, "X="}} {
			fixture.OK("stop")
			fixture.Set("docker_forward_env", step.forwarded)
			outcome := execWithEnv(fixture, show, step.pair)
			testbed.Equal(t, outcome.Stdout, "g\nunset "+database+"\n")
			testbed.Contains(t, outcome.Stderr, "alias a, function f, variable V", "TOKEN")
		}
		fixture.Set("docker_forward_env", `["TOKEN"]`)
		testbed.Equal(t, execWithEnv(fixture, show, "TOKEN=second-value").Stdout, "fsecond-value\ng\nasecond-value\nvsecond-value "+database+"\n")

		fixture.OK("stop")
		for _, secret := range []string{"first-value", "second-value", "opensesame"} {
			for _, path := range onHostDisk(fixture.Home, secret) {
				if filepath.Base(filepath.Dir(path)) == "shells" {
					t.Errorf("the checkpoint %s contains %q", path, secret)
				}
			}
		}
	})
}

func TestDirenvHookLoadsEnvrc(t *testing.T) {
	fixture := testbed.On(t, "native")
	testbed.NeedPrograms(t, "direnv")
	fixture.OK("exec", "--shell", "setup", `echo 'eval "$(direnv hook bash)"' >>~/.bashrc
		mkdir project blocked; echo 'export STAGE=loaded' | tee project/.envrc >blocked/.envrc; direnv allow project`)
	const show = `echo ${STAGE-unset}`
	testbed.Equal(t, fixture.OK("exec", show), "unset\n")
	testbed.Equal(t, fixture.OK("exec", "--workdir", "project", show), "loaded\n")
	testbed.Equal(t, fixture.OK("exec", show+"; cd project"), "unset\n")
	for expected, flags := range map[string][]string{"loaded\n": nil, "own\n": {"-e", "STAGE=own"}} {
		id := strings.TrimSpace(fixture.OK(append([]string{"jobs", "start", show}, flags...)...))
		testbed.Equal(t, fixture.OK("jobs", "log", "-f", id), expected)
	}
	testbed.Equal(t, fixture.Berth("exec", show), testbed.Outcome{Stdout: "loaded\n"})
	fixture.OK("stop")
	testbed.Equal(t, fixture.OK("exec", show+"; cd ../blocked"), "loaded\n")
	outcome := fixture.Berth("exec", show)
	testbed.Equal(t, outcome.Stdout, "unset\n")
	testbed.Contains(t, outcome.Stderr, "direnv allow")
	fixture.OK("exec", "direnv allow")
	testbed.Equal(t, fixture.OK("exec", show), "loaded\n")
}

func TestEnvironmentHookRunsOncePerDirectory(t *testing.T) {
	sandbox := testbed.On(t, "local").Open("")
	testbed.Sh(t, sandbox, `load_env() { RUNS=$((RUNS+1)); }; PROMPT_COMMAND='load_env; echo title'`)
	testbed.Equal(t, testbed.Sh(t, sandbox, `echo $RUNS`), "1\n")
	testbed.Equal(t, testbed.Sh(t, sandbox, `echo $RUNS; cd /`), "1\n")
	testbed.Equal(t, testbed.Sh(t, sandbox, `echo $RUNS`), "2\n")
}
