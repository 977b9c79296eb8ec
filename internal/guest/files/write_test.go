package files

import (
	"context"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/berth/berth/internal/backoff"
	"github.com/berth/berth/internal/wire"
)

func TestWriteCreatesAFileWithItsDirectories(t *testing.T) {
	f := newFixture(t, nil)
	modTime := time.Unix(1_700_000_000, 0)
	request := wire.WriteRequest{PathRef: newRef("a/b/file"), Data: []byte("new"), Mode: 0o750, ModTime: modTime}
	change, _ := mustCall(f, wire.WriteFile, request)
	if change.Action != wire.FileCreated || !change.MadeDirs || change.Size != 3 {
		t.Errorf("got %+v", change)
	}
	f.assertTree(map[string]string{"a/b/file": "new"})
	f.assertMode("a/b/file", 0o750)
	if info, _ := mustCall(f, wire.StatFile, newRef("a/b/file")); info.ModTime != modTime.UnixNano() {
		t.Errorf("got modification time %d", info.ModTime)
	}
}

func TestWriteThroughASymlinkKeepsTheLinkAndTheMode(t *testing.T) {
	f := newFixture(t, map[string]string{"script": "old"})
	requireNoError(t, os.Chmod(f.getPath("script"), 0o751)) //nolint:gosec // the mode under test
	requireNoError(t, os.Symlink("script", f.getPath("link")))
	mustCall(f, wire.WriteFile, wire.WriteRequest{PathRef: newRef("link"), Data: []byte("new")})
	f.assertTree(map[string]string{"script": "new", "link": "-> script"})
	f.assertMode("script", 0o751)
}

func TestWriteKeepsTheFormatOnlyOnRequest(t *testing.T) {
	f := newFixture(t, map[string]string{"formatted": "\ufeffa\r\n", "raw": "\ufeffa\r\n"})
	mustCall(f, wire.WriteFile, wire.WriteRequest{PathRef: newRef("formatted"), Data: []byte("b\nc\n"), KeepFormat: true})
	mustCall(f, wire.WriteFile, wire.WriteRequest{PathRef: newRef("raw"), Data: []byte("b\nc\n")})
	f.assertTree(map[string]string{"formatted": "\ufeffb\r\nc\r\n", "raw": "b\nc\n"})
}

func TestRejectedWriteChangesNothing(t *testing.T) {
	contents := map[string]string{"file": secretValue}
	f := newFixture(t, contents)
	for name, test := range map[string]struct {
		request  wire.WriteRequest
		expected wire.Code
	}{
		"existing file":       {wire.WriteRequest{PathRef: newRef("file"), CreateOnly: true}, wire.Exists},
		"directory":           {wire.WriteRequest{PathRef: newRef(".")}, wire.Invalid},
		"file as a parent":    {wire.WriteRequest{PathRef: newRef("file/child")}, wire.Invalid},
		"mask in the content": {wire.WriteRequest{PathRef: newMaskedRef("file"), Data: []byte("[masked:TOKEN]")}, wire.Masked},
		"mask in a new file":  {wire.WriteRequest{PathRef: newMaskedRef("new/file"), Data: []byte("[masked:TOKEN]")}, wire.Masked},
		"mask in the path":    {wire.WriteRequest{PathRef: newMaskedRef("[masked:TOKEN]/file")}, wire.Masked},
	} {
		if err := getError(f, wire.WriteFile, test.request); !errors.Is(err, test.expected) {
			t.Errorf("%s: got %v, expected %v", name, err, test.expected)
		}
	}
	f.assertTree(contents)
	if _, err := os.Stat(f.getPath("new")); err == nil {
		t.Error("a rejected write left its directory")
	}
}

func TestAbandonedUploadLeavesTheOldFile(t *testing.T) {
	contents := map[string]string{"file": "old"}
	f := newFixture(t, contents)
	waitForEntryCount := func(expected int) {
		t.Helper()
		policy := backoff.Policy{Initial: time.Millisecond, Timeout: time.Minute}
		if !policy.WaitUntil(context.Background(), func() bool {
			entries, _ := os.ReadDir(f.dir)
			return len(entries) == expected
		}) {
			t.Fatalf("the directory never had %d entries", expected)
		}
	}
	call, err := wire.WriteFile.Start(f.conn, wire.WriteRequest{PathRef: newRef("file"), Streamed: true})
	requireNoError(t, err)
	requireNoError(t, call.Send(wire.Data, []byte("half")))
	waitForEntryCount(2)
	requireNoError(t, call.Close())
	waitForEntryCount(1)
	f.assertTree(contents)
}
