package bench

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
)

func BenchmarkImportImage(b *testing.B) {
	fixture := testbed.NewFixture(b)
	store, err := berth.OpenImageStore(fixture.Options())
	testbed.Must(b, err)
	plainPath := testbed.GetRootfsPath(b, "debian.tar")
	gzipPath := filepath.Join(fixture.Dir, "debian.tar.gz")
	expectOutput(b, exec.Command("sh", "-c", `gzip <"$1" >"$2"`, "sh", plainPath, gzipPath), "")
	for _, archive := range []struct{ name, path string }{{"Import an image", plainPath}, {"Import an image, gzip", gzipPath}} {
		importImage := workload{archive.name, func() {
			expectOutput(b, fixture.Command("image", "import", archive.path, "base"), "base:latest\n")
		}, func() {
			result, err := store.Prune(b.Context(), berth.ImagePruneOptions{All: true})
			testbed.Must(b, err)
			testbed.Equal(b, len(result.Images), 1)
			syscall.Sync()
		}}
		outputDir := filepath.Join(fixture.Dir, "output")
		testbed.Must(b, os.Mkdir(outputDir, 0o755))
		baseline := workload{"tar -x", func() {
			expectOutput(b, exec.Command("tar", "-xf", archive.path, "-C", outputDir, "--exclude", "./dev/*"), "")
		}, func() {
			_, err := os.Stat(filepath.Join(outputDir, "etc/passwd"))
			testbed.Must(b, errors.Join(err, os.RemoveAll(outputDir), os.Mkdir(outputDir, 0o755)))
			syscall.Sync()
		}}
		compareWorkloads(1.2, 5, 1, importImage, baseline)
		testbed.Must(b, os.Remove(outputDir))
	}
}
