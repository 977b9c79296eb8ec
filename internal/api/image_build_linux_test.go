package api

import (
	"archive/tar"
	"io"
	"net/url"
	"strings"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestBuildImage(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	c := serveSite(t, fixture)
	hostDockerfile := fixture.Write("Dockerfile", "FROM scratch")
	var archive strings.Builder
	writer := tar.NewWriter(&archive)
	for name, content := range map[string]string{
		"Dockerfile":           "FROM scratch AS first\nARG VERSION\nLABEL version=$VERSION\nCOPY Dockerfile /\nFROM first\nCOPY absent /",
		"ci/second.Dockerfile": "FROM scratch\nFROB",
	} {
		testbed.Must(t, writer.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))}))
		_, err := io.WriteString(writer, content)
		testbed.Must(t, err)
	}
	testbed.Must(t, writer.Close())
	const route = "POST /images/build?name=app"
	body := archive.String()

	built := c.call(200, route+"&target=first&args="+url.QueryEscape(`{"VERSION":"2"}`), body)
	testbed.Equal(t, built.get("name", "layer_count", "config.labels.version"), "app:latest 1 2")
	next := c.followEvents(c.newRequest(t.Context(), route+"&target=first&stream", body))
	testbed.Contains(t, next().text, "COPY Dockerfile /")
	testbed.Equal(t, next().name, "image")

	c.expectRefusal(422, "build_failed", route, body, "Dockerfile line 6", "absent does not exist")
	c.expectRefusal(422, "build_failed", route+"&file=ci/second.Dockerfile", body, "line 2", "FROB")
	c.expectRefusal(400, "invalid", route+"&file="+url.QueryEscape(hostDockerfile), body, "does not exist")
	c.expectRefusal(400, "invalid", route+"&args=VERSION", body, "JSON object")
	c.expectRefusal(400, "invalid", route, strings.Repeat("not a tar archive", 100), "tar archive")
	c.expectRefusal(400, "invalid", route, body[:600], "complete")
}
