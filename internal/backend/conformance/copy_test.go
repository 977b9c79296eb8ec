package conformance

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
)

func hostFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	testbed.Must(t, err)
	return string(content)
}

func testCopy(t *testing.T, d *fileFixture) {
	ctx, host, none := t.Context(), filepath.Join(d.fixture.Dir, "host"), berth.CopyOptions{}
	data, then := string(generateBytes(3<<20)), time.Unix(1e9, 0)
	d.fixture.Write("host/project/deep/-odd name's.bin", data)
	run := d.fixture.Write("host/project/run", "#!/bin/sh\necho ran\n")
	testbed.Must(t, errors.Join(os.Chmod(run, 0o755), os.Chtimes(run, then, then), os.Symlink("run", host+"/project/link"), os.Mkdir(host+"/project/empty", 0o755)))

	var last berth.Copied
	copied, err := d.CopyIn(ctx, host+"/project", ".", berth.CopyOptions{Progress: func(c berth.Copied) { last = c }})
	testbed.Must(t, err)
	testbed.Equal(t, copied, berth.Copied{Path: d.dir + "/project", Files: 3, Bytes: 3<<20 + 19})
	testbed.Equal(t, last.Bytes, copied.Bytes)
	for _, c := range [][2]string{{"/project", "renamed"}, {"/project/.", "renamed/empty"}, {"/project/link", "bin/"}} {
		testbed.Must(t, getError(d.CopyIn(ctx, host+c[0], c[1], none)))
	}
	testbed.Equal(t, d.sh("project/link; renamed/run; renamed/empty/run; bin/link"), "ran\nran\nran\nran\n")
	d.assertRejected(getError(d.CopyIn(ctx, host+"/project", "project/run", none)), berth.ErrInvalid, "is a file")

	d.sh("chmod 4755 project/run || test -x project/run") // a native sandbox of root's may not
	testbed.Must(t,
		errors.Join(getError(d.CopyOut(ctx, "project", host+"/back", none)), getError(d.CopyOut(ctx, "project/run", host+"/bin/", none))))
	testbed.Equal(t, hostFile(t, host+"/back/deep/-odd name's.bin") == data, true)
	for _, path := range []string{"/back/link", "/bin/run"} {
		info, err := os.Stat(host + path)
		testbed.Must(t, err)
		testbed.Equal(t, fmt.Sprint(info.Mode(), info.ModTime().Equal(then)), "-rwxr-xr-x true")
	}
	d.assertRejected(getError(d.CopyOut(ctx, "projet", host, none)), berth.ErrNotFound, "similar")

	// A link that one copy brings leads no later copy out of its destination.
	d.fixture.Write("host/private/key", "mine")
	d.sh("mkdir -p first second/out; ln -s '" + host + "/private' first/out; ln -s '" + host + "/private/key' first/key; echo theirs >second/out/key")
	testbed.Must(t, getError(d.CopyOut(ctx, "first", host+"/got", none)))
	for src, cause := range map[string]string{
		"second/.":   "path escapes",
		"second/out": "is a symlink, device or directory", "second/out/key": "is a symlink, device or directory",
	} {
		if _, err := d.CopyOut(ctx, src, host+"/got", none); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("copying %s through a link gives %v", src, err)
		}
	}
	testbed.Equal(t, hostFile(t, host+"/private/key"), "mine")

	stopping, stop := context.WithCancel(ctx)
	defer stop()
	_, err = d.CopyOut(stopping, "project/deep/-odd name's.bin", host+"/private/key", berth.CopyOptions{Progress: func(c berth.Copied) {
		if c.Bytes > 0 {
			stop()
		}
	}})
	d.assertRejected(err, context.Canceled)
	if left, _ := os.ReadDir(host + "/private"); len(left) != 1 || hostFile(t, host+"/private/key") != "mine" {
		t.Errorf("a cancelled copy left %v", left)
	}

	var packed bytes.Buffer
	testbed.Must(t, d.ReadTree(ctx, "project", &packed))
	testbed.Must(t, getError(d.WriteTree(ctx, "again", &packed)))
	testbed.Equal(t, d.sh("ls again"), "deep\nempty\nlink\nrun\n")
}

func testCp(t *testing.T, d *fileFixture) {
	fixture := d.fixture
	fixture.Write("cp/a", "A")
	fixture.Write("cp/b", "B")
	testbed.Equal(t, fixture.OK("cp", "--shell", d.shell, "cp/a", "cp/b", ":in"), "")
	testbed.Equal(t, fixture.OK("cp", "--shell", d.shell, ":in/a", ":in/b", "-"), "AB")
	testbed.Contains(t, fixture.OK("cp", "--json", ":"+d.dir+"/in", "cp/out"), `"path": "cp/out"`, `"files": 2`)
	testbed.Equal(t, hostFile(t, fixture.Dir+"/cp/out/b"), "B")
	for _, c := range [][3]string{{"cp/a", "cp/b", ":PATH"}, {":a", ":b", ":PATH"}, {"cp/none", ":", "no such file"}, {":" + d.dir + "/in/a", "/dev/null", "device"}} {
		out := fixture.Berth("cp", c[0], c[1])
		testbed.Equal(t, out.Code, 125)
		testbed.Contains(t, out.Stderr, c[2])
	}

	terminal, err := pty.Start(fixture.Command("cp", "cp/out", ":"+d.dir))
	testbed.Must(t, err)
	defer func() { _ = terminal.Close() }()
	shown, _ := io.ReadAll(terminal) // which ends with an error when the command does
	testbed.Contains(t, string(shown), "Copied 2 files, 2 B to "+d.dir+"/out")
}

// A user who is not root, with a mounted file that cannot be renamed over.
func TestFilesOnMountsAndWithoutRights(t *testing.T) {
	fixture := testbed.On(t, "docker")
	inWritable, inSystem := fixture.Write("one", "old content\n"), fixture.Write("two", "old\n")
	testbed.Must(t, errors.Join(os.Chmod(inWritable, 0o666), os.Chmod(inSystem, 0o666), os.Chown(inWritable, 1234, 1234)))
	fixture.Set("docker_image", testbed.BuildImage(t, "FROM "+testbed.Busybox, "USER 1234:1234"),
		"docker_volumes", fmt.Sprintf(`["%s:/workspace/mounted", "%s:/etc/mounted", "%[2]s:/etc/fixed:ro"]`, inWritable, inSystem))
	s := fixture.Open("")
	d := &fileFixture{Files: s.Files(berth.FileOptions{}), t: t, sandbox: s}

	d.writeFiles("mounted", "short\n", "/etc/mounted", "much longer\n")
	testbed.Must(t, getError(d.Edit(t.Context(), berth.Edit{Path: "/etc/mounted", Old: "much", New: "no"})))
	testbed.Equal(t, hostFile(t, inWritable)+hostFile(t, inSystem), "short\nno longer\n")

	d.sh("echo kept >locked; chmod 444 locked; mkdir closed; chmod 0 closed")
	for _, path := range []string{"locked", "/etc/fixed", "/etc/passwd", "/etc/new/file"} {
		d.assertRejected(s.WriteFile(t.Context(), path, nil), berth.ErrFileDenied, "write ")
	}
	const twoFilePatch = "*** Begin Patch\n*** Update File: mounted\n-short\n+x\n*** Update File: locked\n-kept\n*** End Patch"
	d.assertRejected(getError(d.Patch(t.Context(), twoFilePatch)), berth.ErrFileDenied, "no file was changed")
	testbed.Equal(t, d.sh("cat mounted locked; ls -A"), "short\nkept\nclosed\nlocked\nmounted\n")
	found, err := d.Search(t.Context(), berth.Query{Pattern: "kept"})
	testbed.Must(t, err)
	testbed.Equal(t, fmt.Sprint(found.Total, found.Unreadable), "1 1")
}

func TestFilesOnAFullDisk(t *testing.T) {
	fixture := testbed.On(t, "docker-busybox")
	fixture.Set("docker_extra_args", `["--tmpfs", "/small:size=1m"]`)
	s := fixture.Open("")
	d := &fileFixture{Files: s.Files(berth.FileOptions{}), t: t, sandbox: s}
	d.writeFiles("/small/f", "old\n")
	d.assertRejected(s.WriteFile(t.Context(), "/small/f", generateBytes(4<<20)), berth.ErrTooLarge, "/small/f", "no space left")
	huge := "*** Begin Patch\n*** Update File: /small/f\n-old\n+new\n*** Add File: /small/g\n+" + strings.Repeat("x", 2<<20) + "\n*** End Patch"
	d.assertRejected(getError(d.Patch(t.Context(), huge)), berth.ErrTooLarge, "no file was changed")
	testbed.Equal(t, d.sh("cat /small/f; ls -A /small"), "old\nf\n")
}

func TestLargeFilesInFlatMemory(t *testing.T) {
	s := testbed.On(t, "docker").Open("")
	d := &fileFixture{Files: s.Files(berth.FileOptions{}), t: t, sandbox: s}
	d.sh("cd /tmp; { seq 1 3000000; head -c 100000000 /dev/zero | tr '\\0' x; echo needle; echo last; } >big")
	page := d.readPage("big", berth.LineRange{Offset: -2, MaxLine: 4})
	testbed.Equal(t, page.Text, "3000001|xxxx… [100000002 more bytes]\n3000002|last\n")
	found, err := d.Search(t.Context(), berth.Query{Pattern: "needle|last"})
	testbed.Must(t, err)
	testbed.Equal(t, fmt.Sprint(found.Total, found.Matches[1].Line, strings.HasSuffix(found.Matches[0].Text, "xneedle")), "2 3000002 true")
	d.assertRejected(getError(d.Edit(t.Context(), berth.Edit{Path: "big", Old: "last", New: "end"})), berth.ErrTooLarge)

	r, w := io.Pipe()
	go func() { w.CloseWithError(d.Read(t.Context(), "big", w, berth.ByteRange{})) }()
	testbed.Must(t, getError(d.Write(t.Context(), "copy", r, berth.WriteOptions{})))
	peak, err := strconv.Atoi(strings.Fields(d.sh("cmp big copy && grep VmHWM /proc/1/status"))[1])
	if err != nil || peak > 60<<10 {
		t.Errorf("the guest's memory peaked at %d kB (%v) for a file of 120 MB", peak, err)
	}
}
