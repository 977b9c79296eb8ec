package archive

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/sys/unix"
)

// writeSparseFile creates a file of size bytes that holds "data" at each of offsets.
func writeSparseFile(t *testing.T, path string, size int64, offsets ...int64) {
	t.Helper()
	file, err := os.Create(path)
	must(t, err)
	for _, offset := range offsets {
		_, err := file.WriteAt([]byte("data"), offset)
		must(t, err)
	}
	must(t, errors.Join(file.Truncate(size), file.Close()))
}

func getAllocatedBytes(t *testing.T, path string) int64 {
	t.Helper()
	var stat syscall.Stat_t
	must(t, syscall.Stat(path, &stat))
	return stat.Blocks * 512
}

func packDir(t *testing.T, dir string) *bytes.Buffer {
	t.Helper()
	var packed bytes.Buffer
	must(t, Pack(openRoot(t, dir), ".", &packed, PackOptions{}))
	return &packed
}

func TestHolesAreNeitherStoredNorRead(t *testing.T) {
	const size = 1 << 40
	source, destination := t.TempDir(), t.TempDir()
	writeSparseFile(t, source+"/file", size, size/2)
	packed := packDir(t, source)
	if packed.Len() > 1<<20 {
		t.Fatalf("the archive has %d bytes", packed.Len())
	}
	must(t, Merge(destination, packed, MergeOptions{}))
	file, err := os.Open(destination + "/file")
	must(t, err)
	data := make([]byte, 4)
	_, readErr := file.ReadAt(data, size/2)
	end, seekErr := file.Seek(0, io.SeekEnd)
	must(t, errors.Join(readErr, seekErr, file.Close()))
	if allocated := getAllocatedBytes(t, destination+"/file"); string(data) != "data" || end != size || allocated > 1<<20 {
		t.Errorf("got %q in a file of %d bytes, of which %d are allocated", data, end, allocated)
	}
}

// An older guest reads with archive/tar alone, and a user may extract a snapshot with tar.
func TestOtherReadersExpandHoles(t *testing.T) {
	source := t.TempDir()
	writeSparseFile(t, source+"/ends-with-hole", 1<<20, 0, 70_000)
	writeSparseFile(t, source+"/ends-with-data", 300_004, 300_000)
	writeSparseFile(t, source+"/empty", 1<<20)
	packed := packDir(t, source).Bytes()
	for name, extract := range map[string]func(string) error{
		"Merge": func(dir string) error { return Merge(dir, bytes.NewReader(packed), MergeOptions{}) },
		"archive/tar": func(dir string) error {
			var expanded bytes.Buffer
			must(t, addDirectories(tar.NewWriter(&expanded), newReader(bytes.NewReader(packed))))
			return Unpack(openRoot(t, dir), bytes.NewReader(expanded.Bytes()), Options{Top: "."})
		},
		"tar": func(dir string) error {
			command := exec.CommandContext(t.Context(), "tar", "-xp", "--strip-components=1", "-C", dir)
			command.Stdin = bytes.NewReader(packed)
			return command.Run()
		},
	} {
		destination := t.TempDir()
		must(t, extract(destination))
		actual, expected := describeTree(t, destination), describeTree(t, source)
		actual["."] = expected["."]
		if !maps.Equal(actual, expected) {
			t.Errorf("%s extracted other files", name)
		}
	}
}

func TestMergeExtentsJoinsOnlySmallHoles(t *testing.T) {
	actual := mergeExtents([]extent{{0, 10}, {12, 3}, {16, 4}, {100, 1}}, 4)
	if expected := []extent{{0, 20}, {100, 1}}; !slices.Equal(actual, expected) {
		t.Errorf("got %v, expected %v", actual, expected)
	}
}

func TestSparseWriterPreservesContent(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2)) //nolint:gosec // the values need not be secret
	expected := make([]byte, 4<<20)
	for range 20 {
		expected[random.IntN(len(expected)/2)] = 1
	}
	file, err := os.Create(t.TempDir() + "/file")
	must(t, err)
	writer := &SparseWriter{FD: int(file.Fd())}
	for chunk := range slices.Chunk(expected, 70_001) {
		_, err := writer.Write(chunk)
		must(t, err)
	}
	must(t, file.Close())
	actual, err := os.ReadFile(file.Name())
	must(t, err)
	if allocated := getAllocatedBytes(t, file.Name()); !bytes.Equal(actual, expected) || allocated > 2<<20 {
		t.Errorf("got %d bytes, of which %d are allocated", len(actual), allocated)
	}
}

func TestMergeGrantsNoPrivilege(t *testing.T) {
	const capability = "\x01\x00\x00\x02\x80\x00\x00\x00" + "\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
	const acl = "\x02\x00\x00\x00\x01\x00\x07\x00\xff\xff\xff\xff\x02\x00\x07\x00\x01\x00\x00\x00" +
		"\x04\x00\x05\x00\xff\xff\xff\xff\x10\x00\x07\x00\xff\xff\xff\xff\x20\x00\x05\x00\xff\xff\xff\xff"
	records := encodeXattrs(Xattrs{
		"user.plain": []byte("value"), "security.capability": []byte(capability), "system.posix_acl_access": []byte(acl),
		"trusted.overlay.opaque": []byte("y"), "user.overlay.redirect": []byte("/etc"), "user.containers.override_stat": []byte("0:0:4755"),
	})
	var packed bytes.Buffer
	writer := tar.NewWriter(&packed)
	for _, name := range []string{"top/", "top/file", "top/dir/", "top/dir/file"} {
		must(t, writer.WriteHeader(&tar.Header{Name: name, Mode: 0o6755, Uid: 1, PAXRecords: records}))
	}
	must(t, writer.Close())
	destination := t.TempDir() + "/copy"
	must(t, Merge(destination, &packed, MergeOptions{}))
	for _, name := range []string{"", "/file", "/dir", "/dir/file"} {
		var stat syscall.Stat_t
		must(t, syscall.Stat(destination+name, &stat))
		names := make([]byte, 1024)
		size, err := unix.Listxattr(destination+name, names)
		must(t, err)
		actual := bytes.ReplaceAll(names[:size], []byte("security.selinux\x00"), nil)
		if stat.Mode&0o7777 != 0o755 || int(stat.Uid) != os.Geteuid() || string(actual) != "user.plain\x00" {
			t.Errorf("%q has mode %o, owner %d and extended attributes %q", name, stat.Mode, stat.Uid, actual)
		}
	}
}

func TestInterruptedMergeLeavesOnlyWholeFiles(t *testing.T) {
	source, destination := t.TempDir(), t.TempDir()
	must(t, os.MkdirAll(source+"/a/b", 0o755))
	must(t, os.WriteFile(source+"/a/b/file", make([]byte, 1<<20), 0o644))
	truncated := io.MultiReader(io.LimitReader(packDir(t, source), 1<<19), iotest.ErrReader(syscall.EPIPE))
	err := Merge(destination, truncated, MergeOptions{})
	names := slices.Sorted(maps.Keys(describeTree(t, destination)))
	if !errors.Is(err, syscall.EPIPE) || !slices.Equal(names, []string{".", "a", "a/b"}) {
		t.Errorf("got %q, %v", names, err)
	}
}

func TestMergeIntoDirectoryCreatedConcurrently(t *testing.T) {
	source, destination := t.TempDir(), t.TempDir()
	must(t, os.MkdirAll(source+"/a/b", 0o755))
	must(t, os.WriteFile(source+"/a/b/file", []byte("x"), 0o644))
	createOther := func(int64, int64) { must(t, os.MkdirAll(destination+"/a/b/other", 0o755)) }
	must(t, Merge(destination, packDir(t, source), MergeOptions{Progress: createOther}))
	if names := slices.Sorted(maps.Keys(describeTree(t, destination))); !slices.Equal(names,
		[]string{".", "a", "a/b", "a/b/file", "a/b/other"}) {
		t.Errorf("got %q", names)
	}
}

func TestFingerprintDetectsChanges(t *testing.T) {
	source := openRoot(t, t.TempDir())
	must(t, errors.Join(source.Mkdir("a", 0o755), source.WriteFile("a/file", []byte("x"), 0o644), source.Link("a/file", "link")))
	must(t, source.Chtimes("a/file", time.Time{}, time.Unix(1e9, 0)))
	for name, change := range map[string]func(*os.Root) error{
		"none":   func(*os.Root) error { return nil },
		"write":  func(root *os.Root) error { return root.WriteFile("a/file", []byte("y"), fs.ModePerm) },
		"delete": func(root *os.Root) error { return root.Remove("a/file") },
	} {
		root := openRoot(t, t.TempDir())
		var expected uint64
		must(t, Unpack(root, packDir(t, source.Name()), Options{Top: ".", Fingerprint: &expected}))
		must(t, change(root))
		if actual, err := ComputeFingerprint(root, "."); err != nil || (actual == expected) != (name == "none") {
			t.Errorf("change %q: got %x, %v; unpacked %x", name, actual, err, expected)
		}
	}
}
