package scenarios

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

// installEchoAsAgent makes `berth run NAME` start a program that prints its arguments.
func (p *project) installEchoAsAgent(name string) {
	content, err := os.ReadFile("/bin/echo")
	testbed.Must(p.t, err)
	path := filepath.Join(p.userHome, ".local/bin", name)
	p.Write(path, string(content))
	testbed.Must(p.t, os.Chmod(path, 0o700))
}

func TestAgentMounts(t *testing.T) {
	p := newProject(t, "native")
	p.installEchoAsAgent("claude")
	p.OK("run", "--", "true")
	jobID := strings.TrimSpace(p.OK("jobs", "start", "sleep 600"))
	testbed.Contains(t, p.Berth("run", "claude").Stderr, "the first run of claude in a sandbox adds volumes", "something is running")
	p.OK("jobs", "kill", jobID)
	testbed.Contains(t, p.Berth("run", "claude").Stderr, "made again to mount the agent's program and login")

	for _, args := range [][]string{{"snapshot", "save", "first"}, {"fork", "second"}} {
		if outcome := p.Berth(args...); outcome.Code != 0 || strings.Contains(outcome.Stderr, "/opt/berth") {
			t.Errorf("%q: expected success with no notice about /opt/berth, got %+v", args, outcome)
		}
	}
	testbed.Contains(t, p.OK("run", "claude", "--task", "second", "--", "from-fork"), "from-fork")
	p.OK("exec", "--task", "second", "echo refreshed >/opt/berth/claude/login/file")
	testbed.Equal(t, p.OK("exec", "cat /opt/berth/claude/login/file"), "refreshed\n")
}

func TestSecretValueAsNameIsRejected(t *testing.T) {
	const exportedValue = "A1B2C3D4E5F6A7B8C9D0"
	p := newProject(t, "native")
	p.Env = append(p.Env, "SOME_TOKEN="+exportedValue, "npm_token=lower-case-name")
	for _, value := range []string{exportedValue, "ghp_fromCommandSubstitution"} {
		outcome := p.Berth("run", "--secret", value+"@a.test", "--", "env")
		testbed.Equal(t, outcome.Code, 125)
		testbed.Contains(t, outcome.Stderr, "without $")
		testbed.Equal(t, strings.Contains(outcome.Stderr, value), false)
		testbed.Equal(t, strings.Join(p.FindInState(value), " "), "")
	}
	variables := p.OK("run", "--secret", "npm_token@a.test", "--secret", "NOT_SET_YET@a.test", "--", "env")
	testbed.Contains(t, variables, "npm_token=berth-npm_token-placeholder", "NOT_SET_YET=berth-NOT_SET_YET-placeholder")
}

func TestIneffectiveNetworkChangesAreReported(t *testing.T) {
	p := newProject(t, "native")
	p.Env = append(p.Env, "SOME_TOKEN=some-value")
	p.OK("create", "--secret", "SOME_TOKEN@a.test")
	testbed.Contains(t, p.Berth("create", "--no-secret", "SOME_TOKN").Stderr, "no secret SOME_TOKN to remove; it has SOME_TOKEN")
	testbed.Equal(t, p.Berth("create", "--no-secret", "SOME_TOKEN").Stderr, "")
	testbed.Contains(t, p.Berth("network", "allow", "localhost:3000").Stderr, "reaches this machine as host.berth.internal")
}

func TestSSHRemoteUsesGitToken(t *testing.T) {
	p := newProject(t, "native")
	p.Env = append(p.Env, "GITHUB_TOKEN=some-value")
	const script = "for url in git@a.test:o/r.git ssh://git@a.test/o/r.git ssh://git@a.test:22/o/r.git git@b.test:o/r.git; " +
		"do git ls-remote --get-url $url; done"
	const unchangedURLs = "ssh://git@a.test:22/o/r.git\ngit@b.test:o/r.git\n"
	testbed.Equal(t, p.OK("run", "--secret", "GITHUB_TOKEN@a.test,b.test:8443,*.c.test", "--", "sh", "-c", script),
		"https://a.test/o/r.git\nhttps://a.test/o/r.git\n"+unchangedURLs)
	testbed.Equal(t, p.OK("run", "--volume", t.TempDir()+":/root/.ssh:ro", "--", "sh", "-c", script),
		"git@a.test:o/r.git\nssh://git@a.test/o/r.git\n"+unchangedURLs)
}
