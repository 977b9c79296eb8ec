package api

import (
	"net/url"
	"os"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestCopiedProjectOverHTTP(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	path := fixture.Write("file", "old\n")
	fixture.OK("exec", "--task", "a", "--copy-cwd", "echo new > file")
	c := serveSite(t, fixture)
	query := "?mount=" + url.QueryEscape(fixture.Dir)
	changes := c.call(200, "GET /sandboxes/a/project/changes"+query, nil)
	testbed.Equal(t, changes.get("changes.#", "changes.0.status", "changes.0.path"), "1 modified file")
	c.call(400, "GET /sandboxes/a/project/patch"+query+"&path="+url.QueryEscape(path), nil)
	c.call(400, "POST /sandboxes/a/project/apply"+query, object{"paths": []string{"../file"}})
	c.call(400, "POST /sandboxes/a/project/apply"+query, object{"branch": ""})

	fixture.Write("file", "host\n")
	c.expectRefusal(409, "merge_conflict", "POST /sandboxes/a/project/apply"+query, object{}, "file: both sides changed")
	fixture.Write("file", "old\n")
	fixture.Write("other", "")
	testbed.Equal(t, c.call(200, "POST /sandboxes/a/project/sync"+query, object{}).get("changes.0.path"), "other")
	c.call(200, "POST /sandboxes/a/project/apply"+query, object{})
	content, err := os.ReadFile(path)
	testbed.Must(t, err)
	testbed.Equal(t, string(content), "new\n")
}
