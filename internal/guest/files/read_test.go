package files

import (
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/berth/berth/internal/wire"
)

func TestReadReturnsAByteRange(t *testing.T) {
	f := newFixture(t, map[string]string{"file": "a " + secretValue + " z"})
	for expected, request := range map[string]wire.ReadRequest{
		"a secret-value z":   {PathRef: newRef("file")},
		"cret":               {PathRef: newRef("file"), Offset: 4, Length: 4},
		"":                   {PathRef: newRef("file"), Offset: 100},
		"a [masked:TOKEN] z": {PathRef: newMaskedRef("file")},
		"aske":               {PathRef: newMaskedRef("file"), Offset: 4, Length: 4},
	} {
		if _, data := mustCall(f, wire.ReadFile, request); data != expected {
			t.Errorf("got %q, expected %q", data, expected)
		}
	}
}

func TestReadMasksASecretThatSpansTwoBuffers(t *testing.T) {
	padding := strings.Repeat(".", wire.MaxData-len(secretValue)/2)
	f := newFixture(t, map[string]string{"file": padding + secretValue + " secret-"})
	if _, data := mustCall(f, wire.ReadFile, wire.ReadRequest{PathRef: newMaskedRef("file")}); data != padding+"[masked:TOKEN] secret-" {
		t.Errorf("the data ends with %q", strings.TrimLeft(data, "."))
	}
}

func TestReadLinesReturnsANumberedPage(t *testing.T) {
	for name, test := range map[string]struct {
		content       string
		offset, limit int
		expected      string
		expectedTotal int
	}{
		"middle":           {"a\nb\nc\nd\n", 2, 2, "2|b\n3|c\n", 4},
		"from the end":     {"a\nb\nc\n", -2, 9, "2|b\n3|c\n", 3},
		"past the end":     {"a\n", 5, 9, "", 1},
		"no final newline": {"a\nb", 1, 9, "1|a\n2|b\n", 2},
		"BOM and CRLF":     {"\ufeffa\r\nb\r\n", 1, 9, "1|a\n2|b\n", 2},
		"UTF-16":           {"\xff\xfea\x00\n\x00\xe9\x00", 1, 9, "1|a\n2|é\n", 2},
		"long line":        {strings.Repeat("€", 10), 1, 9, "1|€€€€€€… [12 more bytes]\n", 1},
		"secret":           {secretValue, 1, 9, "1|[masked:TOKEN]\n", 1},
		"binary":           {"\x00\x01\x02\n", 1, 9, "", 0},
	} {
		f := newFixture(t, map[string]string{"file": test.content})
		request := wire.LinesRequest{PathRef: newMaskedRef("file"), Offset: test.offset, Limit: test.limit, MaxBytes: 1000, MaxLine: 20}
		if page, _ := mustCall(f, wire.ReadLines, request); page.Text != test.expected || page.Total != test.expectedTotal {
			t.Errorf("%s: got %q of %d lines, expected %q of %d", name, page.Text, page.Total, test.expected, test.expectedTotal)
		}
	}
}

func TestPathsResolveAsInAShell(t *testing.T) {
	f := newFixture(t, map[string]string{"a/file": "", "a/b/other": ""})
	requireNoError(t, os.Symlink("a/b", f.getPath("link")))
	for _, path := range []string{"a/file", "~/a/file", f.getPath("a/file"), "./a//b/../file", "link/../file"} {
		if info, _ := mustCall(f, wire.StatFile, newRef(path)); string(info.Path) != f.getPath("a/file") {
			t.Errorf("%s resolved to %s", path, info.Path)
		}
	}
}

func TestReadErrorsNameTheCause(t *testing.T) {
	f := newFixture(t, map[string]string{"src/config.yaml": ""})
	requireNoError(t, syscall.Mkfifo(f.getPath("fifo"), 0o600))
	requireNoError(t, os.Symlink("nothing", f.getPath("dangling")))
	for path, expected := range map[string]wire.Error{
		"src/config.yml":    {Code: wire.NotFound, Message: "similar: " + f.getPath("src/config.yaml")},
		"srx/config.yaml":   {Code: wire.NotFound, Message: "similar: " + f.getPath("src/config.yaml")},
		"dangling":          {Code: wire.NotFound, Message: "is a symlink to nothing"},
		"src":               {Code: wire.Invalid, Message: "is a directory"},
		"fifo":              {Code: wire.Invalid, Message: "pipe"},
		"src/config.yaml/x": {Code: wire.Invalid, Message: "not a directory"},
		"a\x00b":            {Code: wire.Invalid, Message: "NUL"},
	} {
		err := getError(f, wire.ReadFile, wire.ReadRequest{PathRef: newRef(path)})
		if !errors.Is(err, expected.Code) || !strings.Contains(err.Error(), expected.Message) {
			t.Errorf("%q: got %v, expected %s with %q", path, err, expected.Code, expected.Message)
		}
	}
}

func TestListReturnsASortedPageOfMaskedNames(t *testing.T) {
	f := newFixture(t, map[string]string{"z": "", secretValue: "", "b/file": "", "a": ""})
	page, _ := mustCall(f, wire.ListDir, wire.ListRequest{PathRef: newMaskedRef("."), Offset: 1, Limit: 2})
	if page.Total != 4 || len(page.Entries) != 2 {
		t.Fatalf("got %+v", page)
	}
	if string(page.Entries[0].Path) != "b" || !page.Entries[0].Mode.IsDir() || string(page.Entries[1].Path) != "[masked:TOKEN]" {
		t.Errorf("got %q and %q", page.Entries[0].Path, page.Entries[1].Path)
	}
}
