package api

import (
	"net/url"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestSnapshotsNameTheExcludedMounts(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	fixture.OK("exec", "--task", "mounted", "--mount-cwd", "true")
	fixture.OK("exec", "--task", "plain", "true")
	c := serveSite(t, fixture)
	query := "?mount=" + url.QueryEscape(fixture.Dir)
	fields := []string{"excluded_mounts.#", "excluded_mounts.0.source", "excluded_mounts.0.target"}
	expected := "1 " + fixture.Dir + " /workspace"
	testbed.Equal(t, c.call(201, "POST /sandboxes/mounted/snapshots"+query, object{"name": "one"}).get(fields...), expected)
	testbed.Equal(t, c.call(200, "POST /sandboxes/mounted/snapshots/one/restore"+query, nil).get(fields...), expected)

	testbed.Equal(t, c.call(201, "POST /sandboxes/plain/snapshots", object{"name": "one"}).get("name", "excluded_mounts"), "one <nil>")
	c.call(204, "POST /sandboxes/plain/snapshots/one/restore", nil)
}
