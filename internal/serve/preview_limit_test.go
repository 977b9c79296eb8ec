package serve_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestPreviewLinksOfASandboxAreLimited(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "local")
	s := startServer(t, fixture)
	s.createLink("a", object{"port": 80})
	grantPaths, _ := filepath.Glob(filepath.Join(fixture.Home, "previews", "*", "*"))
	for index := range 9_999 {
		testbed.Must(t, os.Link(grantPaths[0], fmt.Sprint(grantPaths[0], index)))
	}
	refusal := s.expectStatus(http.StatusRequestEntityTooLarge, "POST /sandboxes/a/previews", object{"port": 80})
	testbed.Contains(t, refusal.text, "has 10000 preview links, and the limit is 10000")
	s.createLink("b", object{"port": 80})
}
