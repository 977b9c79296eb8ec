package conformance

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/iotest"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
)

// fileSecret is forwarded as FILE_TOKEN.
const fileSecret = "tok-5f3a9c01d7e2b864"

// fileFixture is a shell in an empty directory, with the files as that shell sees them.
type fileFixture struct {
	berth.Files
	t       *testing.T
	fixture *testbed.Fixture
	sandbox *berth.Sandbox
	shell   string
	dir     string
}

func (d *fileFixture) sh(text string) string {
	d.t.Helper()
	res, err := d.sandbox.Exec(d.t.Context(), berth.Command{Text: text, Shell: d.shell})
	if err != nil || res.ExitCode != 0 {
		d.t.Fatalf("%s: exit code %d, %v\n%s", text, res.ExitCode, err, res.Stderr)
	}
	return res.Stdout.Text
}

// writeFiles writes files, as alternating paths and contents.
func (d *fileFixture) writeFiles(pairs ...string) {
	d.t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		_, err := d.Write(d.t.Context(), pairs[i], strings.NewReader(pairs[i+1]), berth.WriteOptions{})
		testbed.Must(d.t, err)
	}
}

func (d *fileFixture) getMaskedFiles() berth.Files {
	return d.sandbox.Files(berth.FileOptions{Shell: d.shell, Mask: true})
}

func (d *fileFixture) readPage(path string, r berth.LineRange) berth.Page {
	d.t.Helper()
	page, err := d.ReadLines(d.t.Context(), path, r)
	testbed.Must(d.t, err)
	return page
}

// assertRejected checks an error's kind and text.
func (d *fileFixture) assertRejected(err, kind error, parts ...string) {
	d.t.Helper()
	if !errors.Is(err, kind) {
		d.t.Fatalf("got %v, expected an error of kind %v", err, kind)
	}
	testbed.Contains(d.t, err.Error(), parts...)
}

func getError[T any](_ T, err error) error { return err }

func generateBytes(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func TestFiles(t *testing.T) {
	testbed.Each(t, func(t *testing.T, fixture *testbed.Fixture) {
		fixture.Write(fixture.Home+"/.env", "FILE_TOKEN="+fileSecret+"\nFILE_KEY=\"first-line-of-key\\nsecond-line-of-key\"\n")
		fixture.Set("docker_forward_env", `["FILE_TOKEN","FILE_KEY"]`)
		sandbox := fixture.Open("")
		for i, c := range []struct {
			name string
			test func(*testing.T, *fileFixture)
		}{
			{"read", testRead}, {"pages", testPages}, {"write", testWrite}, {"interrupted write", testInterruptedWrite},
			{"edit", testEdit}, {"edits at once", testEditsAtOnce}, {"patch", testPatch}, {"search", testSearch},
			{"masks", testFileMasks}, {"copy", testCopy}, {"cp", testCp}, {"rights", testFileRights},
		} {
			t.Run(c.name, func(t *testing.T) {
				d := &fileFixture{t: t, fixture: fixture, sandbox: sandbox, shell: fmt.Sprint("files", i)}
				d.Files = sandbox.Files(berth.FileOptions{Shell: d.shell})
				d.dir = strings.TrimSpace(d.sh("mkdir " + d.shell + " && cd -P " + d.shell + " && pwd"))
				c.test(t, d)
				testbed.Equal(t, d.sh("find '"+d.dir+"' -name '.berth-*'"), "")
			})
		}
	})
}

func testRead(t *testing.T, d *fileFixture) {
	ctx := t.Context()
	d.sh(`mkdir -p src/deep; printf 'a\377\000b' >src/main.go; ln -s src/deep link; ln -s gone broken; mkfifo pipe; printf x >"$(printf 'caf\351')"`)
	read := func(path string, r berth.ByteRange) string {
		t.Helper()
		var out strings.Builder
		testbed.Must(t, d.Read(ctx, path, &out, r))
		return out.String()
	}
	testbed.Equal(t, read("src/main.go", berth.ByteRange{}), "a\xff\x00b")
	testbed.Equal(t, read("link/../main.go", berth.ByteRange{Offset: 1, Length: 2}), "\xff\x00")
	testbed.Equal(t, read("src/main.go", berth.ByteRange{Offset: 9}), "")
	testbed.Equal(t, read("caf\xe9", berth.ByteRange{}), "x")
	home, err := d.Stat(ctx, "~")
	testbed.Must(t, err)
	testbed.Equal(t, home.Path, d.sh(`printf %s "$HOME"`))
	entries, total, err := d.List(ctx, "", 1, 2)
	testbed.Must(t, err)
	testbed.Equal(t, fmt.Sprintf("%d %s %s %v", total, entries[0].Path, entries[1].Path, entries[1].Mode.Type()), "5 caf\xe9 link L---------")

	fails := func(path string) error { return d.Read(ctx, path, io.Discard, berth.ByteRange{}) }
	d.assertRejected(fails("src/mian.go"), berth.ErrNotFound, "similar: "+d.dir+"/src/main.go")
	d.assertRejected(fails("srcs/main.go"), berth.ErrNotFound, "similar: "+d.dir+"/src/main.go")
	d.assertRejected(fails("broken"), berth.ErrNotFound, "symlink to gone")
	d.assertRejected(fails("src"), berth.ErrInvalid, "directory")
	d.assertRejected(fails("pipe"), berth.ErrInvalid, "pipe")
	d.assertRejected(fails("/dev/zero"), berth.ErrInvalid, "device")
	d.assertRejected(fails("a\x00b"), berth.ErrInvalid, "NUL")
	d.sh("cd src")
	testbed.Equal(t, read("main.go", berth.ByteRange{Length: 1}), "a")
}

// The calls reach what commands reach, and nothing else of the host.
func testFileRights(t *testing.T, d *fileFixture) {
	can := func(text string) bool { return d.sh("if ("+text+") >/dev/null 2>&1; then echo yes; fi") != "" }
	secrets := d.fixture.Home + "/.env"
	testbed.Equal(t, d.Read(t.Context(), secrets, io.Discard, berth.ByteRange{}) == nil, can("cat '"+secrets+"'"))
	target := d.fixture.Write("rights/file", "host")
	_, err := d.Write(t.Context(), target, strings.NewReader("sandbox"), berth.WriteOptions{})
	if d.fixture.Target.Confined {
		testbed.Equal(t, hostFile(t, target), "host")
	}
	testbed.Equal(t, err == nil, can("echo x >'"+target+"'"))
}

func testPages(t *testing.T, d *fileFixture) {
	png := "\x89PNG\r\n\x1a\n" + string(generateBytes(300_000))
	d.writeFiles("mixed", "\xef\xbb\xbfone\r\ncaf\xe9\n\n"+strings.Repeat("€", 1000), "empty", "", "picture.txt", png, "blob", "a\x00b")
	page := d.readPage("mixed", berth.LineRange{MaxLine: 8})
	testbed.Equal(t, page.Text, "1|one\n2|café\n3|\n4|€€… [2994 more bytes]\n")
	testbed.Equal(t, fmt.Sprint(page.TotalLines, page.NextOffset, page.CutLines, page.Binary), "4 0 1 false")
	testbed.Equal(t, d.readPage("empty", berth.LineRange{}).TotalLines, 0)
	page = d.readPage("picture.txt", berth.LineRange{})
	testbed.Equal(t, page.MediaType == "image/png" && string(page.Image) == png, true)
	page = d.readPage("blob", berth.LineRange{})
	testbed.Equal(t, page.Binary && page.Text == "" && page.Image == nil, true)

	d.sh("seq 1 100000 >long")
	testbed.Equal(t, d.readPage("long", berth.LineRange{Offset: 70000, Limit: 2}).Text, "70000|70000\n70001|70001\n")
	testbed.Equal(t, d.readPage("long", berth.LineRange{Offset: -2}).Text, "99999|99999\n100000|100000\n")
	page = d.readPage("long", berth.LineRange{Offset: 100001})
	testbed.Equal(t, fmt.Sprint(page.Lines, page.TotalLines, page.NextOffset), "0 100000 0")
	var all, expected strings.Builder
	for next := 1; next > 0; next = page.NextOffset {
		page = d.readPage("long", berth.LineRange{Offset: next, Limit: 1 << 30})
		testbed.Equal(t, len(page.Text) <= 100_000, true)
		all.WriteString(page.Text)
	}
	for i := range 100000 {
		fmt.Fprintf(&expected, "%d|%[1]d\n", i+1)
	}
	testbed.Equal(t, all.String() == expected.String(), true)
}

func testWrite(t *testing.T, d *fileFixture) {
	write := func(path, content string, o berth.WriteOptions) (berth.FileChange, error) {
		return d.Write(t.Context(), path, strings.NewReader(content), o)
	}
	change, err := write("new/dir/f", "hi", berth.WriteOptions{CreateOnly: true})
	testbed.Must(t, err)
	testbed.Equal(t, change, berth.FileChange{Action: "created", Path: d.dir + "/new/dir/f", Size: 2, MadeDirs: true})
	d.assertRejected(getError(write("new/dir/f", "no", berth.WriteOptions{CreateOnly: true})), berth.ErrFileExists)
	d.assertRejected(getError(write("new", "no", berth.WriteOptions{})), berth.ErrInvalid, "directory")
	d.assertRejected(getError(write("new/dir/f/g", "no", berth.WriteOptions{})), berth.ErrInvalid, "not a directory")
	d.assertRejected(getError(write("/dev/null", "no", berth.WriteOptions{})), berth.ErrInvalid, "device")
	testbed.Equal(t, d.sh("cat new/dir/f"), "hi")

	d.sh("echo old >script; chmod 750 script; ln -s script link; ln -s later/file dangling")
	d.writeFiles("link", "through", "dangling", "made")
	testbed.Equal(t, d.sh("cat script later/file; readlink link; ls -l script | cut -c1-10"), "throughmadescript\n-rwxr-x---\n")

	d.writeFiles("dos", "\xef\xbb\xbfa\r\nb\nc\r\n")
	testbed.Must(t, getError(write("dos", "a\nb\nC\nd\n", berth.WriteOptions{KeepFormat: true})))
	testbed.Equal(t, d.sh("cat dos"), "\xef\xbb\xbfa\r\nb\nC\r\nd\r\n")

	data := generateBytes(5 << 20)
	d.writeFiles("-odd name's.bin", string(data))
	testbed.Equal(t, d.sh(`sha256sum <"-odd name's.bin"`), fmt.Sprintf("%x  -\n", sha256.Sum256(data)))
	back, err := d.sandbox.ReadFile(t.Context(), d.dir+"/-odd name's.bin")
	testbed.Must(t, err)
	testbed.Equal(t, bytes.Equal(back, data), true)
}

func testInterruptedWrite(t *testing.T, d *fileFixture) {
	d.writeFiles("-odd name's.bin", "old")
	// An entry may go while it is being listed, which fails the listing.
	listTempFiles := func() string { return d.sh("find . -name '.berth-*' -size +1000k || :") }
	settled := func() bool { return d.sh("ls -A || echo changing") == "-odd name's.bin\n" }

	writer := d.fixture.Command("cp", "-", ":"+d.dir+"/-odd name's.bin")
	stdin, err := writer.StdinPipe()
	testbed.Must(t, errors.Join(err, writer.Start()))
	testbed.Must(t, getError(stdin.Write(generateBytes(2<<20))))
	testbed.WaitUntil(t, "the write to be under way", func() bool { return listTempFiles() != "" })
	testbed.Must(t, writer.Process.Kill())
	_ = writer.Wait()
	testbed.WaitUntil(t, "the temporary file to be removed", settled)

	broken := errors.New("the source broke")
	for _, path := range []string{"-odd name's.bin", "new/dir/file"} {
		_, err = d.Write(t.Context(), path, io.MultiReader(bytes.NewReader(generateBytes(2<<20)), iotest.ErrReader(broken)), berth.WriteOptions{})
		d.assertRejected(err, broken)
		testbed.WaitUntil(t, "the temporary file to be removed", settled)
	}
	testbed.Equal(t, d.sh(`cat "./-odd name's.bin"`), "old")
}

func testEdit(t *testing.T, d *fileFixture) {
	edit := func(old, replacement string) (berth.Patched, error) {
		return d.Edit(t.Context(), berth.Edit{Path: "f", Old: old, New: replacement})
	}
	for _, content := range []string{
		"\xef\xbb\xbfcafé\nx = 1\nend\n", "café\r\nx = 1\r\nend\r\n", "café\nx = 1\r\nend\n", "caf\xe9\r\nx = 1\nend\n", "café\nx = 1\nend",
	} {
		d.writeFiles("f", content)
		testbed.Must(t, getError(edit("café\nx = 1\nend", "café\nx = 2\nend")))
		testbed.Equal(t, d.sh("cat f"), strings.Replace(content, "1", "2", 1))
	}

	d.writeFiles("f", "func f() {\n\treturn 1\n}\n\nfunc g() {\n\treturn 1\n}\n")
	d.sh("chmod 755 f")
	d.assertRejected(getError(edit("return 1", "return 2")), berth.ErrAmbiguous, "2 places", "2|\treturn 1", "6|\treturn 1")
	d.assertRejected(getError(edit("func g(x) {\n\treturn 1", "")), berth.ErrNoMatch, "line 5", "5|func g() {")
	patched, err := edit("func g() {\n    return 1", "func g() {\n    return 2")
	testbed.Must(t, err)
	testbed.Equal(t, patched.Diff, "--- f\n+++ f\n@@ -3,5 +3,5 @@\n }\n \n func g() {\n-\treturn 1\n+\treturn 2\n }\n")
	testbed.Equal(t, patched.Tolerant, true)
	events, err := berth.Audit(d.fixture.Options(), berth.AuditQuery{})
	testbed.Must(t, err)
	last, miss := events[len(events)-1], events[len(events)-2]
	testbed.Equal(t, fmt.Sprint(last.Kind, " ", last.Action, " ", last.Subject, " ", last.Detail), "file patch "+d.dir+"/f updated, 47 bytes")
	testbed.Equal(t, miss.Error, "f: the old text is not in the file; the nearest text differs at line 5:")
	testbed.Equal(t, d.sh("ls -l f | cut -c1-10"), "-rwxr-xr-x\n")
	d.writeFiles("f", "a\x00b")
	d.assertRejected(getError(edit("a", "b")), berth.ErrInvalid, "not text")
}

func testEditsAtOnce(t *testing.T, d *fileFixture) {
	d.sh("seq 100 139 >f")
	var all sync.WaitGroup
	for i := 100; i < 140; i++ {
		all.Go(func() {
			if _, err := d.Edit(t.Context(), berth.Edit{Path: "f", Old: fmt.Sprint(i), New: "done"}); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	testbed.Equal(t, d.sh("cat f"), strings.Repeat("done\n", 40))
}

func testPatch(t *testing.T, d *fileFixture) {
	d.writeFiles("a.py", "def f():\r\n    pass\r\ndef g():\r\n    pass\r\n", "b", "bee\n", "c", "sea\n", "blob", "\x00")
	const sections = `*** Begin Patch
*** Update File: a.py
@@ def g():
-    pass
+    return 1
*** Add File: new/d
+dee
*** Update File: b
*** Move to: moved/b
-bee
+BEE
*** Delete File: c
*** Move File: blob -> blob2
`
	snapshot := func() string {
		return d.sh(`find . | sort; for f in $(find . -type f | sort); do cat "$f"; done`)
	}
	before := snapshot()
	// These fail while the patch is planned, and the last two while it is carried out.
	for last, kind := range map[string]error{
		"*** Update File: a.py\n-absent\n":    berth.ErrNoMatch,
		"*** Update File: c\n-sea\n":          berth.ErrNotFound,
		"*** Add File: moved/b\n+x\n":         berth.ErrFileExists,
		"*** Update File: a.py\nstray\n":      berth.ErrInvalid,
		"*** Add File: new/d/below\n+x\n":     berth.ErrInvalid,
		"*** Move File: a.py -> new/d/a.py\n": berth.ErrInvalid,
	} {
		d.assertRejected(getError(d.Patch(t.Context(), sections+last+"*** End Patch\n")), kind)
		testbed.Equal(t, snapshot(), before)
	}

	patched, err := d.Patch(t.Context(), sections+"*** End Patch\n")
	testbed.Must(t, err)
	testbed.Equal(t, snapshot(), ".\n./a.py\n./blob2\n./moved\n./moved/b\n./new\n./new/d\ndef f():\r\n    pass\r\ndef g():\r\n    return 1\r\n\x00BEE\ndee\n")
	var actions []string
	for _, change := range patched.Files {
		actions = append(actions, change.Action+" "+strings.TrimPrefix(change.Path, d.dir))
	}
	testbed.Equal(t, strings.Join(actions, ", "), "updated /a.py, created /new/d, moved /moved/b, deleted /c, moved /blob2")
	testbed.Contains(t, patched.Diff, "--- /dev/null\n+++ new/d\n@@ -0,0 +1 @@\n+dee\n", "--- c\n+++ /dev/null\n@@ -1 +0,0 @@\n-sea\n")
}

func testSearch(t *testing.T, d *fileFixture) {
	d.writeFiles(".gitignore", "build/\n*.log\n", "build/out.go", "needle", "x.log", "needle", ".git/HEAD", "needle", "blob", "needle\x00",
		"src/a.go", "one\r\nneedle 1\r\ntwo\r\nNeedle 2", "src/b.py", "needle 3\nneedle 4\n", ".github/ci", "needle 5")
	d.sh("ln -s . loop; mkfifo pipe; touch -t 200001010000 src/a.go")
	search := func(q berth.Query) string {
		t.Helper()
		found, err := d.Search(t.Context(), q)
		testbed.Must(t, err)
		out := fmt.Sprint(found.Total, found.NextOffset)
		for _, m := range found.Matches {
			out += fmt.Sprintf(" %s:%d", m.Path, m.Line+m.Count)
			if q.Context > 0 {
				out += fmt.Sprint(m.Before, m.Text, m.After)
			}
		}
		return out
	}
	testbed.Equal(t, search(berth.Query{Pattern: "needle"}), "4 0 .github/ci:1 src/a.go:2 src/b.py:1 src/b.py:2")
	testbed.Equal(t, search(berth.Query{Pattern: "needle", Offset: 1, Limit: 2}), "4 3 src/a.go:2 src/b.py:1")
	testbed.Equal(t, search(berth.Query{Pattern: `^needle \d$`, IgnoreCase: true, Glob: "*.go", Context: 1}), "2 0 src/a.go:2[one]needle 1[two] src/a.go:4[two]Needle 2[]")
	testbed.Equal(t, search(berth.Query{Pattern: "needle", Path: "src", ByFile: true, NewestFirst: true}), "2 0 src/b.py:2 src/a.go:1")
	testbed.Equal(t, search(berth.Query{Glob: "*.go", NoIgnore: true}), "2 0 build/out.go:0 src/a.go:0")
	testbed.Equal(t, search(berth.Query{Pattern: "needle", Path: "build"}), "1 0 build/out.go:1")
	testbed.Equal(t, search(berth.Query{Pattern: "needle", Path: "x.log"}), "1 0 x.log:1")
	d.assertRejected(getError(d.Search(t.Context(), berth.Query{Pattern: "f("})), berth.ErrInvalid, "missing closing )")
	d.assertRejected(getError(d.Search(t.Context(), berth.Query{Pattern: "x", Path: "srcs"})), berth.ErrNotFound, "similar")
	d.assertRejected(getError(d.Search(t.Context(), berth.Query{Pattern: "x", Path: "pipe"})), berth.ErrInvalid)
}

func testFileMasks(t *testing.T, d *fileFixture) {
	ctx, files := t.Context(), d.getMaskedFiles()
	d.sh(`printf 'token=%s\n%s\ndebug=1\n' "$FILE_TOKEN" "$FILE_KEY" >env`)
	original := d.sh("cat env")
	page, err := files.ReadLines(ctx, "env", berth.LineRange{})
	testbed.Must(t, err)
	testbed.Equal(t, page.Text, "1|token=[masked:FILE_TOKEN]\n2|[masked:FILE_KEY]\n3|\n4|debug=1\n")
	testbed.Contains(t, d.readPage("env", berth.LineRange{}).Text, fileSecret)

	// No cut shows a part of a value: not a line's, a range's, a page's or a read's.
	var seen strings.Builder
	d.writeFiles("far", strings.Repeat("x", 128<<10-9)+fileSecret+"\n", "near", strings.Repeat("x", 8<<10-9)+fileSecret+"\n")
	for _, path := range []string{"env", "far", "near"} {
		for _, r := range []berth.LineRange{{MaxLine: 15}, {Offset: 3}, {MaxLine: 1 << 20, MaxBytes: 1 << 20}} {
			page, err = files.ReadLines(ctx, path, r)
			testbed.Must(t, errors.Join(err, files.Read(ctx, path, &seen, berth.ByteRange{Offset: 10}), files.Read(ctx, path, &seen, berth.ByteRange{Length: 15})))
			seen.WriteString(page.Text)
		}
	}
	found, err := files.Search(ctx, berth.Query{Pattern: "debug|masked", Context: 2})
	testbed.Must(t, err)
	testbed.Equal(t, found.Total, 5)
	found2, err := files.Search(ctx, berth.Query{Pattern: "5f3a"})
	testbed.Must(t, err)
	testbed.Equal(t, found2.Total, 0)

	_, partial := files.Edit(ctx, berth.Edit{Path: "env", Old: "tok-", New: "x"})
	d.assertRejected(partial, berth.ErrNoMatch)
	d.assertRejected(getError(files.Edit(ctx, berth.Edit{Path: "env", Old: "token=[masked:FILE_TOKEN]", New: "x"})), berth.ErrMasked)
	d.assertRejected(getError(files.Edit(ctx, berth.Edit{Path: "env", Old: "debug=1", New: "[masked:FILE_TOKEN]"})), berth.ErrMasked)
	d.assertRejected(getError(files.Patch(ctx, "*** Begin Patch\n*** Add File: copy\n+[masked:FILE_KEY]\n*** End Patch")), berth.ErrMasked)
	for _, section := range []string{"Add File: [masked:FILE_TOKEN]\n+x", "Add File: [masked:FILE_TOKEN]/x\n+x", "Move File: env -> [masked:FILE_TOKEN]"} {
		d.assertRejected(getError(files.Patch(ctx, "*** Begin Patch\n*** "+section+"\n*** End Patch")), berth.ErrMasked)
	}
	d.assertRejected(getError(files.Write(ctx, "a-[masked:FILE_TOKEN]", strings.NewReader("x"), berth.WriteOptions{})), berth.ErrMasked)
	for _, padding := range []int{0, 128<<10 - 5} {
		d.assertRejected(getError(files.Write(ctx, "env", strings.NewReader(strings.Repeat("x", padding)+"[masked:FILE_TOKEN]"),
			berth.WriteOptions{})), berth.ErrMasked)
	}
	testbed.Must(t, getError(files.Write(ctx, "doc", strings.NewReader("[masked:NAME]"), berth.WriteOptions{})))
	testbed.Equal(t, d.sh("cat env"), original)
	patched, err := files.Edit(ctx, berth.Edit{Path: "env", Old: "debug=1", New: "debug=0"})
	testbed.Must(t, err)
	testbed.Contains(t, patched.Diff, " token=[masked:FILE_TOKEN]\n", "+debug=0")
	testbed.Equal(t, d.sh("cat env"), strings.Replace(original, "debug=1", "debug=0", 1))

	fmt.Fprint(&seen, found, partial, patched)
	shown := strings.ReplaceAll(seen.String(), d.dir, "") // whose name may hold any hex digits
	for _, part := range []string{"tok-", "5f3a", "b864", "line-of-key"} {
		if strings.Contains(shown, part) {
			t.Errorf("%q was shown", part)
		}
	}
}
