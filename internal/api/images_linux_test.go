package api

import (
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestImageRoutes(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	c := serveSite(t, fixture)
	fixture.OK("image", "import", testbed.GetRootfsPath(t, "busybox.tar"), "localhost/base")
	archive := c.call(200, "GET /images/archive?name=localhost/base", nil).text
	id := c.call(200, "PUT /images/archive?name=localhost/copy", archive).get("id")
	testbed.Equal(t, c.call(200, "GET /images/inspect?name=localhost/base", nil).get("id", "layer_count"), id+" 1")
	c.expectRefusal(400, "invalid", "PUT /images/archive?name=app", "text", "not a tar archive")
	c.expectRefusal(400, "invalid", "POST /images/pull", object{"reference": "/etc/passwd"}, "invalid image name")
	c.expectRefusal(404, "not_found", "GET /images/archive?name=absent", nil, "there is no image")

	c.call(201, "POST /sandboxes", object{"task": "work", "image": "localhost/copy"})
	c.call(201, "POST /sandboxes/work/snapshots", object{"name": "ready"})
	testbed.Equal(t, c.call(201, "POST /sandboxes/work/snapshots/ready/export", object{"image": "app"}).get("name"), "app:latest")
	c.call(200, "POST /images/tag", object{"name": "app", "new_name": "app:1"})
	testbed.Equal(t, c.call(200, "DELETE /images?name=app", nil).get("images.0.name"), "app:latest")
	testbed.Equal(t, c.call(200, "POST /images/prune", object{"all": true}).get("images.#", "images.0.name"), "1 app:1")
	testbed.Equal(t, c.call(200, "GET /images", nil).get("images.#", "images.0.in_use"), "2 true")

	fixture.Set("network", "none")
	c.expectRefusal(403, "denied", "POST /images/push", object{"name": "localhost/base", "reference": "127.0.0.1:1/app"}, "network is none")
}
