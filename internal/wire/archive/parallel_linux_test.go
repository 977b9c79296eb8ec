package archive

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestUnpackParallelReproducesTree(t *testing.T) {
	source := t.TempDir()
	for index := range 3 * maxQueuedDirCount {
		dir := fmt.Sprintf("%s/top%d/dir%d", source, index%2, index)
		must(t, os.MkdirAll(dir+"/nested", 0o750))
		must(t, os.WriteFile(dir+"/file", []byte(strings.Repeat(dir, index*20)), 0o640))
		must(t, os.WriteFile(dir+"/nested/empty", nil, 0o400))
		must(t, os.Symlink("file", dir+"/symlink"))
	}
	for index := range maxPendingFileCount + 1 {
		must(t, os.WriteFile(fmt.Sprint(source, "/top0/dir0/file", index), fmt.Append(nil, index), 0o600))
	}
	must(t, os.Link(source+"/top0/dir2/file", source+"/top0/dir2/link"))
	must(t, os.Link(source+"/top0/dir4/file", source+"/top0/dir6/link"))
	must(t, os.Link(source+"/top0/dir8/file", source+"/top1/link"))
	writeSparseFile(t, source+"/top1/dir1/sparse", 1<<20, 70_000)

	for index := range 2*maxUnpublishedDirCount + 1 {
		dir := fmt.Sprint(source, "/sibling", index)
		must(t, os.Mkdir(dir, 0o700))
		must(t, os.WriteFile(dir+"/file", bytes.Repeat([]byte{byte(index)}, index*maxPendingSize/30), 0o644))
	}

	expected := describeTree(t, source)
	packed := packDir(t, source).Bytes()
	unpackedDir := t.TempDir()
	mergedDir := t.TempDir() + "/new"
	must(t, UnpackParallel(openRoot(t, unpackedDir), bytes.NewReader(packed), Options{Top: "."}))
	must(t, Merge(mergedDir, bytes.NewReader(packed), MergeOptions{}))
	for _, destination := range []string{unpackedDir, mergedDir} {
		actual := describeTree(t, destination)
		if len(actual) != len(expected) {
			t.Errorf("%s: expected %d entries, got %d", destination, len(expected), len(actual))
		}
		for name := range expected {
			if actual[name] != expected[name] {
				t.Errorf("%s/%s: expected %.80q, got %.80q", destination, name, expected[name], actual[name])
			}
		}
	}
}

// buildOrderedArchive returns an archive of names. One that ends in a slash is a directory, and a file holds its index.
func buildOrderedArchive(t *testing.T, names ...string) []byte {
	t.Helper()
	var packed bytes.Buffer
	writer := tar.NewWriter(&packed)
	for index, name := range names {
		header := &tar.Header{Name: name, Mode: 0o755, ModTime: time.Unix(int64(index), 0), Typeflag: tar.TypeDir}
		var content []byte
		if !strings.HasSuffix(name, "/") {
			content = fmt.Append(nil, index)
			header.Typeflag = tar.TypeReg
			header.Size = int64(len(content))
		}
		must(t, writer.WriteHeader(header))
		_, err := writer.Write(content)
		must(t, err)
	}
	must(t, writer.Close())
	return packed.Bytes()
}

func TestUnpackParallelMatchesUnpackOnRepeatedNames(t *testing.T) {
	packed := buildOrderedArchive(t, "./", "a/", "a/x", "a/x", "a/b/", "a/b/y", "a/c/", "a/c/z", "a/b/", "a/b/y", "a/x",
		"d/", "d/x", "d/", "d/x", "e/", "e/x", "f/", "e/x", "e/g/", "e/g/x")
	serialDir := t.TempDir()
	parallelDir := t.TempDir()
	must(t, Unpack(openRoot(t, serialDir), bytes.NewReader(packed), Options{}))
	must(t, UnpackParallel(openRoot(t, parallelDir), bytes.NewReader(packed), Options{}))
	for _, dir := range []string{serialDir, parallelDir} { // it is written after its own entry has ended
		must(t, os.Chtimes(dir+"/e", time.Time{}, time.Unix(1, 0)))
	}
	if actual, expected := describeTree(t, parallelDir), describeTree(t, serialDir); !maps.Equal(actual, expected) {
		t.Errorf("expected %q, got %q", expected, actual)
	}
}

func TestUnpackParallelRejectsTruncatedArchive(t *testing.T) {
	packed := buildOrderedArchive(t, "a/", "a/b/", "a/b/x", "a/y")
	for size := 0; size < len(packed); size += 256 {
		err := UnpackParallel(openRoot(t, t.TempDir()), bytes.NewReader(packed[:size]), Options{})
		if !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("%d of %d bytes: expected io.ErrUnexpectedEOF, got %v", size, len(packed), err)
		}
	}
}

func TestUnpackParallelReportsWorkerError(t *testing.T) {
	packed := buildOrderedArchive(t, "a/", "a/b/", "a/b/"+strings.Repeat("x", 300))
	err := UnpackParallel(openRoot(t, t.TempDir()), bytes.NewReader(packed), Options{})
	if !errors.Is(err, syscall.ENAMETOOLONG) || !strings.Contains(err.Error(), "a/b/xxx") {
		t.Errorf("expected ENAMETOOLONG with the file's path, got %v", err)
	}
}
