package conformance

import (
	"strings"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestACommandCannotLockTheNextOut(t *testing.T) {
	t.Parallel()
	testbed.EachIf(t, func(target testbed.Target) bool { return isNative(target) || target.Name == "docker" }, func(t *testing.T, fixture *testbed.Fixture) {
		server := newWebServer(t)
		fixture.Set("network", "allowlist", "network_allow", `["`+server.host()+`"]`)
		fixture.OK("exec", "export KEPT=1; sleep 600 >/dev/null 2>&1 & echo $! >pid")
		check := func() {
			t.Helper()
			out := fixture.Berth("exec", "kill -0 $(cat pid) && echo $KEPT")
			if strings.HasPrefix(out.Stderr, "berth: the shell's state is not saved") { // a checkpoint was hit
				_, out.Stderr, _ = strings.Cut(out.Stderr, "\n")
			}
			testbed.Equal(t, out, testbed.Outcome{Stdout: "1\n"})
		}
		for _, damageCommand := range []string{
			"chmod 0 /.berth/tmp", "chmod -R 0 /.berth/tmp/* /.berth/state", "rm -rf /.berth",
			"for f in /.berth/tmp/*; do [ -p $f ] && rm $f && : >$f; done",
		} {
			fixture.Berth("exec", damageCommand)
			check()
		}
		fixture.OK("jobs", "start", "rm -rf /.berth/tmp /.berth/run; touch done")
		testbed.WaitUntil(t, "the job", func() bool { return fixture.Berth("exec", "test -e done").Code == 0 })
		check()
		testbed.Equal(t, fixture.OK("exec", buildFetchCommand(fixture, server.host())), "served /page")
	})
}

func TestARefusedHostIsMasked(t *testing.T) {
	t.Parallel()
	const secret = "Mixed-Case-Secret"
	fixture := testbed.On(t, "native")
	fixture.Set("network", "allowlist", "network_allow", `["listed.test"]`, "docker_forward_env", `["TOKEN"]`)
	fixture.Env = append(fixture.Env, "TOKEN="+secret)
	out := fixture.Berth("exec", buildFetchCommand(fixture, "$TOKEN.unlisted.test"))
	for _, text := range []string{out.Stderr, fixture.OK("audit", "--kind", "network")} {
		if testbed.Contains(t, text, "[masked:TOKEN].unlisted.test"); strings.Contains(strings.ToLower(text), strings.ToLower(secret)) {
			t.Errorf("the secret is in %q", text)
		}
	}
}
