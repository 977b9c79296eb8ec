//go:build fulldisk

package fulldisk

import (
	"archive/tar"
	"bytes"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/google/go-containerregistry/pkg/registry"

	"github.com/berth/berth/internal/testbed"
)

func (f diskFixture) listImages() string { return f.listNames("image", "ls") }

// waitForEmptySessions waits until the collector has deleted the temporary files of the layer store.
func (f diskFixture) waitForEmptySessions() {
	testbed.WaitUntil(f.t, "the deletion of temporary files", func() bool {
		paths, _ := filepath.Glob(filepath.Join(f.OpenImageStore().Layers.Dir(), "sessions", "*", "*"))
		return len(paths) == 0
	})
}

func (f diskFixture) importBusybox() {
	f.OK("image", "import", testbed.GetRootfsPath(f.t, "busybox.tar"), testbed.Busybox)
}

func writeArchive(t *testing.T, fixture *testbed.Fixture) string {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	testbed.Must(t, writer.AddFS(fstest.MapFS{
		"etc/small": {Data: []byte("small\n")},
		"usr/large": {Data: []byte(generateText(1, 200_000))},
		"usr/last":  {Data: []byte("last\n")},
	}))
	testbed.Must(t, writer.Close())
	return fixture.Write("root.tar", archive.String())
}

func TestPull(t *testing.T) {
	runOnSmallDisks(t, func(t *testing.T, f diskFixture) {
		testbed.IsolateNetwork(t)
		server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
		defer server.Close()
		name := server.Listener.Addr().String() + "/app:1"
		publisher := testbed.On(t, "native")
		publisher.OK("image", "import", writeArchive(t, publisher), "base")
		publisher.Write("Dockerfile", "FROM base\nCOPY root.tar /copy\n")
		publisher.OK("build", "-t", name, ".")
		publisher.OK("image", "push", name)

		f.sweep(f.listImages, "image", "pull", name)
		f.waitForEmptySessions()
		f.importBusybox()
		f.Write("Dockerfile", "FROM "+testbed.Busybox+"\nCOPY --from="+name+" / /app/\nRUN tar -xOf /app/copy usr/large | cmp - /app/usr/large")
		f.OK("build", "-t", "checked", ".")
	})
}

func TestImportAndSaveOfAnImage(t *testing.T) {
	runOnSmallDisks(t, func(t *testing.T, f diskFixture) {
		f.sweep(f.listImages, "image", "import", writeArchive(t, f.Fixture), "app")
		outputPath := f.Write("saved.tar", "an earlier archive")
		f.sweep(func() string { return f.describeDir(f.Dir) }, "image", "save", "app", "--output", outputPath)
		saved, err := os.ReadFile(outputPath)
		testbed.Must(t, err)
		testbed.Equal(t, string(saved) == f.OK("image", "save", "app"), true)
		f.waitForEmptySessions()
	})
}

func TestBuild(t *testing.T) {
	runOnSmallDisks(t, func(t *testing.T, f diskFixture) {
		f.importBusybox()
		f.Write("tree/large", generateText(1, 100_000))
		f.Write("tree/small", "small\n")
		f.Write("Dockerfile", "FROM "+testbed.Busybox+"\nCOPY tree /tree\nRUN cp -r /tree /a && cp -r /a /b && cp -r /a /c\nCOPY tree /last")
		f.sweep(f.listImages, "build", "-t", "app", ".")
		f.waitForEmptySessions()
		testbed.Equal(t, f.OK("exec", "--image", "app", "cat /tree/* /a/* /b/* /c/* /last/* | wc -c"), "500030\n")

		f.OK("exec", "cp -r /tree /exported")
		f.OK("snapshot", "save", "ready")
		f.sweep(f.listImages, "snapshot", "export", "ready", "exported")
		testbed.Equal(t, f.OK("exec", "--task", "other", "--image", "exported", "cat /exported/* | wc -c"), "100006\n")
	})
}
