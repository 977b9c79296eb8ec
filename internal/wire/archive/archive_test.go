package archive

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openRoot(t *testing.T, dir string) *os.Root {
	t.Helper()
	root, err := os.OpenRoot(dir)
	must(t, err)
	t.Cleanup(func() { _ = root.Close() })
	return root
}

// describeTree gives all that an archive keeps of a tree.
func describeTree(t *testing.T, dir string) map[string]string {
	t.Helper()
	tree := map[string]string{}
	must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		name, _ := filepath.Rel(dir, path)
		if target, err := os.Readlink(path); err == nil {
			tree[name] = "-> " + target
		} else if content, err := os.ReadFile(path); err == nil {
			tree[name] = fmt.Sprintln(info.Mode(), info.ModTime().UnixNano(), info.Sys().(*syscall.Stat_t).Nlink, string(content))
		} else {
			tree[name] = fmt.Sprintln(info.Mode(), info.ModTime().UnixNano())
		}
		return nil
	}))
	return tree
}

func TestTreesSurviveTheTrip(t *testing.T) {
	src, dst := t.TempDir(), t.TempDir()
	from := openRoot(t, src)
	must(t, errors.Join(
		from.MkdirAll("a/b/empty", 0o750), from.WriteFile("a/b/-odd name's 任务", []byte("x\x00y"), 0o640), from.WriteFile("run", []byte("#!"), 0o755),
		from.Symlink("/etc/passwd", "a/absolute"), from.Symlink("missing", "dangling"), from.Link("run", "a/hard"),
		from.Chtimes("run", time.Time{}, time.Unix(1e9, 123456789)), from.Chmod("a/b", 0o555),
	))
	t.Cleanup(func() { _, _ = os.Chmod(src+"/a/b", 0o755), os.Chmod(dst+"/copy/a/b", 0o755) })
	expected := describeTree(t, src)
	delete(expected, ".")
	must(t, errors.Join(syscall.Mkfifo(src+"/pipe", 0o600), from.MkdirAll("left/out", 0o755)))

	var packed bytes.Buffer
	var files, size int64
	must(t, Pack(from, ".", &packed, PackOptions{
		Skip:     func(name string) bool { return name == "left" },
		Progress: func(f, b int64) { files, size = files+f, size+b },
	}))
	if files != 5 || size != 5 {
		t.Errorf("progress counted %d files and %d bytes", files, size)
	}
	for range 2 { // the second time, over the first
		must(t, Unpack(openRoot(t, dst), bytes.NewReader(packed.Bytes()), Options{Top: "copy"}))
		got := describeTree(t, dst+"/copy")
		if delete(got, "."); !maps.Equal(got, expected) {
			t.Errorf("got %q\nexpected %q", got, expected)
		}
	}
}

func TestPackNamesWhatIsMissing(t *testing.T) {
	if err := Pack(openRoot(t, t.TempDir()), "none", new(bytes.Buffer), PackOptions{}); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}

func TestMergeStaysInItsDirectory(t *testing.T) {
	top := tar.Header{Typeflag: tar.TypeDir, Name: "top/", Mode: 0o777}
	file := func(name string) tar.Header { return tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o666} }
	link := func(kind byte, name, target string) tar.Header {
		return tar.Header{Typeflag: kind, Name: name, Linkname: target, Mode: 0o777}
	}
	outside := t.TempDir()
	must(t, errors.Join(os.WriteFile(outside+"/mine", []byte("mine"), 0o600), os.Mkdir(outside+"/dst", 0o700)))
	before := describeTree(t, outside)
	for name, headers := range map[string][]tar.Header{
		"dots":                 {top, file("top/../../mine")},
		"an absolute name":     {top, file(outside + "/mine")},
		"a link for a top":     {link(tar.TypeSymlink, "top", ".."), file("top/mine")},
		"a link for the top":   {top, link(tar.TypeSymlink, "top", ".."), file("top/mine")},
		"through a link":       {top, link(tar.TypeSymlink, "top/up", ".."), file("top/up/mine")},
		"a link as directory":  {top, link(tar.TypeSymlink, "top/abs", outside), link(tar.TypeDir, "top/abs/", "")},
		"a hard link":          {top, link(tar.TypeLink, "top/hard", "../mine")},
		"a hard link via link": {top, link(tar.TypeSymlink, "top/up", ".."), link(tar.TypeLink, "top/hard", "top/up/mine")},
	} {
		var packed bytes.Buffer
		w := tar.NewWriter(&packed)
		for _, h := range headers {
			must(t, w.WriteHeader(&h))
		}
		must(t, w.Close())
		if err := Merge(outside+"/dst", &packed, MergeOptions{}); err == nil {
			t.Errorf("%s: no error", name)
		}
		after := describeTree(t, outside)
		if info, err := os.Lstat(outside + "/dst"); err != nil || info.Mode() != fs.ModeDir|0o700 || after["mine"] != before["mine"] || after["."] != before["."] {
			t.Fatalf("%s: got %q", name, after)
		}
	}
}

func TestMergeKeepsTheShapeBelowItsFirstEntry(t *testing.T) {
	merge := func(names ...string) (dir string, err error) {
		var packed bytes.Buffer
		w := tar.NewWriter(&packed)
		for _, name := range names {
			must(t, w.WriteHeader(&tar.Header{Name: name, Mode: 0o750})) // a slash at the end makes it a directory
		}
		must(t, w.Close())
		dir = t.TempDir()
		return dir, Merge(dir, &packed, MergeOptions{})
	}
	for _, top := range []string{"./", "top/", "./top/", "top/inner/"} {
		// b/late comes after b has been left.
		dir, err := merge(top, top+"a", top+"b/", top+"b/c/", top+"b/c/d", top+"bb", top+"b/late")
		if got := slices.Sorted(maps.Keys(describeTree(t, dir))); err != nil ||
			!slices.Equal(got, []string{".", "a", "b", "b/c", "b/c/d", "b/late", "bb"}) {
			t.Errorf("%s: got %q, %v", top, got, err)
		}
	}
	if _, err := merge("top/", "topmost/", "topmost/file"); !errors.Is(err, fs.ErrInvalid) {
		t.Errorf("a second top: got %v", err)
	}
}

func TestMergeFollowsLinksWithinItsDirectory(t *testing.T) {
	src, dst := t.TempDir(), t.TempDir()
	from, to := openRoot(t, src), openRoot(t, dst)
	must(t, errors.Join(
		from.MkdirAll("a/link", 0o755), from.WriteFile("a/link/file", []byte("x"), 0o644),
		to.Mkdir("a", 0o755), to.Mkdir("real", 0o750), to.Symlink("../real", "a/link"),
	))
	var packed bytes.Buffer
	must(t, errors.Join(Pack(from, ".", &packed, PackOptions{}), Merge(dst, &packed, MergeOptions{})))
	if info, err := to.Stat("real"); err != nil || info.Mode().Perm() != 0o750 ||
		describeTree(t, dst)["real/file"] != describeTree(t, src)["a/link/file"] {
		t.Errorf("got %q", describeTree(t, dst))
	}
}

func TestMergeReplacesOnlyWhatDiffers(t *testing.T) {
	src, dst := t.TempDir(), t.TempDir()
	from, to, when := openRoot(t, src), openRoot(t, dst), time.Unix(1e9, 0)
	for _, name := range []string{"same", "content", "mode", "time", "linked"} {
		for _, root := range []*os.Root{from, to} {
			must(t, errors.Join(root.WriteFile(name, []byte("one"), 0o600), root.Chtimes(name, when, when)))
		}
	}
	must(t, errors.Join(
		to.WriteFile("content", []byte("two"), 0o600), to.Chtimes("content", when, when), to.Chmod("mode", 0o700),
		to.Chtimes("time", when, when.Add(time.Second)), os.Link(dst+"/linked", t.TempDir()+"/other"),
	))
	before, _ := to.Stat("same")
	var packed bytes.Buffer
	var files, size int64
	options := MergeOptions{Progress: func(f, b int64) { files, size = files+f, size+b }}
	must(t, errors.Join(Pack(from, ".", &packed, PackOptions{}), Merge(dst, &packed, options)))
	got, expected := describeTree(t, dst), describeTree(t, src)
	got["."] = expected["."]
	if after, _ := to.Stat("same"); !maps.Equal(got, expected) || !os.SameFile(before, after) || files != 5 || size != 15 {
		t.Errorf("got %q, in %d files of %d bytes\nexpected %q", got, files, size, expected)
	}
}
