package conformance

import (
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestRestartNamesOnlyCopiesOfAChangedSecret(t *testing.T) {
	testbed.EachIf(t, hasBash, func(t *testing.T, fixture *testbed.Fixture) {
		fixture.Set("docker_env", `{"AUTH_MODE": "development"}`, "docker_forward_env", `["DATABASE_URL"]`)
		//nolint:gosec // a password in a URL is what is tested
		const original, rotated = "DATABASE_URL=postgres://u:hunter2hunter@db/x", "DATABASE_URL=postgres://u:other3other@db/x"
		const show = `echo $PLAIN $TEST_URL`
		testbed.Equal(t, execWithEnv(fixture, `PLAIN=app_development; TEST_URL=${DATABASE_URL%/x}/test`, original).Code, 0)
		fixture.OK("stop")
		testbed.Equal(t, len(onHostDisk(fixture.Home, "hunter2hunter")), 0)

		fixture.Set("docker_env", `{"AUTH_MODE": "production"}`)
		outcome := execWithEnv(fixture, show, rotated)
		testbed.Equal(t, outcome.Stdout, "app_development postgres://u:other3other@db/test\n")
		testbed.Contains(t, outcome.Stderr, "the value of DATABASE_URL has changed", "in its place: variable TEST_URL\n")
		testbed.Equal(t, execWithEnv(fixture, show, rotated), testbed.Outcome{Stdout: outcome.Stdout})
	})
}
