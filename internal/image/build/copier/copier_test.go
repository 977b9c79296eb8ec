package copier

import (
	"archive/tar"
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/image/apply"
	"github.com/berth/berth/internal/image/build/filetree"
	"github.com/berth/berth/internal/image/build/plan"
)

// encodeEntry returns header and content as a tar stream without the end marker. content may be shorter than header.Size.
func encodeEntry(t *testing.T, header *tar.Header, content []byte) *bytes.Buffer {
	t.Helper()
	var stream bytes.Buffer
	writer := tar.NewWriter(&stream)
	if err := writer.WriteHeader(header); err != nil {
		t.Fatal(err)
	}
	if _, err := writer.Write(content); err != nil {
		t.Fatal(err)
	}
	return &stream
}

// A store that is itself on overlayfs records a deletion as a socket.
func TestSocketInALayerIsADeletion(t *testing.T) {
	t.Chdir(t.TempDir()) // a socket's path must be short
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(unix.Bind(socket, &unix.SockaddrUnix{Name: "app"}), unix.Close(socket)); err != nil {
		t.Fatal(err)
	}
	request := plan.WriteRequest{
		BaseDirs: []string{"."}, OutputDir: t.TempDir(), HasSingleID: true, Destination: plan.Destination{Path: "/app", CreateDir: true},
	}
	if _, err := Write(request, strings.NewReader("")); err != nil {
		t.Fatal(err)
	}
	if info, err := os.Stat(filepath.Join(request.OutputDir, "app")); err != nil || !info.IsDir() {
		t.Errorf("/app is not a directory: %v", err)
	}
}

func TestChownReplacesTheRecordedOwner(t *testing.T) {
	for owner, isRecordExpected := range map[string]bool{"": true, "0:0": false} {
		header := &tar.Header{Name: "file", Mode: 0o644, PAXRecords: map[string]string{"SCHILY.xattr." + apply.OwnerXattr: "101:101"}}
		request := plan.WriteRequest{OutputDir: t.TempDir(), HasSingleID: true, Destination: plan.Destination{Path: "/", Owner: owner}}
		if _, err := Write(request, encodeEntry(t, header, nil)); err != nil {
			t.Fatal(err)
		}
		if _, err := unix.Getxattr(filepath.Join(request.OutputDir, "file"), apply.OwnerXattr, nil); (err == nil) != isRecordExpected {
			t.Errorf("--chown=%s: reading %s gives the error %v", owner, apply.OwnerXattr, err)
		}
	}
}

func TestExtractedArchiveIsLimited(t *testing.T) {
	content := encodeEntry(t, &tar.Header{Name: "large", Size: 65 << 30}, nil).Bytes()
	header := &tar.Header{Name: "large.tar", Size: int64(len(content)), PAXRecords: map[string]string{filetree.UnpackRecord: "true"}}
	request := plan.WriteRequest{OutputDir: t.TempDir(), HasSingleID: true, Destination: plan.Destination{Path: "/"}}
	_, err := Write(request, encodeEntry(t, header, content))
	if err == nil || !strings.Contains(err.Error(), "the limit of 64 GiB") {
		t.Errorf("got the error %v, expected one that names the limit", err)
	}
}
