package copier

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/berth/berth/internal/image/build/plan"
)

func TestRemoveMountPoints(t *testing.T) {
	directory := &fstest.MapFile{Mode: fs.ModeDir}
	danglingLink := &fstest.MapFile{Mode: fs.ModeSymlink, Data: []byte("/proc/self/fd/0")}
	for name, test := range map[string]struct {
		base, output fstest.MapFS
		paths        []string
		expected     []string
	}{
		"a mount point and its new parents": {
			base:   fstest.MapFS{"var": directory},
			output: fstest.MapFS{"var/cache/tool": directory, "etc/hosts": {}, "etc/written": {}},
			paths:  []string{"/var/cache/tool", "/etc/hosts"}, expected: []string{".", "etc", "etc/written", "var"},
		},
		"a link in the base, with an empty output": {
			base: fstest.MapFS{"dev/stdin": danglingLink}, paths: []string{"/", "/dev/stdin"}, expected: []string{"."},
		},
		"a file that has replaced a link in the base": {
			base: fstest.MapFS{"etc/resolv.conf": danglingLink}, output: fstest.MapFS{"etc/resolv.conf": {}},
			paths: []string{"/etc/resolv.conf"}, expected: []string{".", "etc", "etc/resolv.conf"},
		},
		"a link in the output": {
			output: fstest.MapFS{"data/file": {}, "mnt": {Mode: fs.ModeSymlink, Data: []byte("data")}},
			paths:  []string{"/mnt/file"}, expected: []string{".", "data", "data/file", "mnt"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			baseDir := t.TempDir()
			outputDir := filepath.Join(t.TempDir(), "output")
			for dir, files := range map[string]fstest.MapFS{baseDir: test.base, outputDir: test.output} {
				if err := os.CopyFS(dir, files); err != nil {
					t.Fatal(err)
				}
			}
			if _, err := RemoveMountPoints(plan.PathsRequest{BaseDirs: []string{baseDir}, OutputDir: outputDir, Paths: test.paths}); err != nil {
				t.Fatal(err)
			}
			var remaining []string
			err := fs.WalkDir(os.DirFS(outputDir), ".", func(path string, _ fs.DirEntry, err error) error {
				remaining = append(remaining, path)
				return err
			})
			if err != nil || !slices.Equal(remaining, test.expected) {
				t.Errorf("got %q and the error %v, expected %q", remaining, err, test.expected)
			}
		})
	}
}
