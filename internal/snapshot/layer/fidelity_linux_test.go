package layer_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/snapshot/layer"
)

const fidelityScript = `
	mkdir unreadable links; echo secret >unreadable/file; chmod 0 unreadable/file unreadable
	echo start >sparse; echo middle | dd of=sparse bs=1M seek=2 conv=notrunc status=none; truncate -s 5M sparse; truncate -s 3M hole
	echo text >linked; ln linked links/second; mkfifo -m 640 fifo; ln fifo links/fifo
	ln -s /etc/passwd absolute; ln -s ../../.. outside; ln -s missing dangling
	touch -h -d '2001-02-03 04:05:06.123456789' linked dangling links
	echo >owned; echo >$'name\n\xff'
	if chown -h 70:65535 owned dangling unreadable . 2>/dev/null; then chown 0:70 fifo; fi
	chmod 6755 owned; chmod 2751 .
`

const deepPathScript = `(name=$(printf %0200d 0); for _ in {1..25}; do mkdir $name; cd $name; done; echo deep >file; ln file second)`

// newFidelityTree returns a plain tree with an entry of each kind.
func (f *fixture) newFidelityTree() layer.SaveOptions {
	live := f.newPlainTree("attributes/file", "content")
	for _, name := range []string{".", "attributes", "attributes/file"} {
		requireSuccess(f.t, unix.Setxattr(filepath.Join(live.LiveDir, name), "user.test", []byte("a\x00\xff"), 0))
	}
	f.runScript(live, fidelityScript)
	return live
}

func TestFidelityOfSaveMergeAndMaterialize(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	live := f.newFidelityTree()
	expected := f.runScript(live, deepPathScript)
	chain := f.saveTree(live)
	f.requireTree(chain, expected)

	// A fork and a copy of the chain have the same root, and nothing to save.
	fork := f.newUpperTree(chain)
	requireSameLines(t, "the fork", f.runScript(fork, ""), expected)
	requireSameLines(t, "a save of the fork", f.saveTree(fork), chain)
	requireSameLines(t, "a save of the copy", f.saveTree(f.materializeChain(chain)), chain)

	expected = f.runScript(live, "mv links moved") // which changes the ctime of no link in it
	chain = f.saveTree(live)
	f.requireTree(chain, expected)
	merged, err := f.session.Merge(t.Context(), chain, 0)
	requireSuccess(t, err)
	f.requireTree(merged, expected)
}

func TestFidelityOfFilesThatLookLikeOverlayMetadata(t *testing.T) {
	f := newFixture(t)
	live := f.newPlainTree("dir/kept", "", "dir/.wh.kept", "", "dir/.wh..wh..opq", "")
	f.saveTree(live)
	requireSuccess(t, unix.Setxattr(filepath.Join(live.LiveDir, "dir"), "user.overlay.opaque", []byte("y"), 0))
	expected := f.runScript(live, "mknod device c 0 0")
	chain := f.saveTree(live)
	requireSameLines(t, "the copy", f.runScript(f.materializeChain(chain), ""), expected)
	merged, err := f.session.Merge(t.Context(), chain, 0)
	requireSuccess(t, err)
	requireSameLines(t, "the merged copy", f.runScript(f.materializeChain(merged), ""), expected)
	f.runScript(layer.SaveOptions{Base: chain}, "test -e dir/kept; test -e dir/.wh.kept; test -e device")

	err = f.Pack(t.Context(), layer.PackOptions{Layers: chain}, io.Discard)
	if err == nil || !strings.Contains(err.Error(), `"dir/.wh..wh..opq"`) {
		t.Fatalf("Pack returned %v, expected an error that names the file", err)
	}
}

// packChain returns the archive, and its headers in order.
func (f *fixture) packChain(options layer.PackOptions) (archive []byte, headers []*tar.Header) {
	var buffer bytes.Buffer
	requireSuccess(f.t, f.Pack(f.t.Context(), options, &buffer))
	for reader := tar.NewReader(bytes.NewReader(buffer.Bytes())); ; {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return buffer.Bytes(), headers
		}
		requireSuccess(f.t, err)
		size, err := io.Copy(io.Discard, reader) //nolint:gosec // the archive is the test's own
		requireSuccess(f.t, err)
		requireEqual(f.t, size, header.Size)
		headers = append(headers, header)
	}
}

func TestFidelityOfPack(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	live := f.newFidelityTree()
	archive, _ := f.packChain(layer.PackOptions{Layers: f.saveTree(live)})
	if len(archive) > 1<<20 {
		t.Errorf("the archive has %d bytes, so it has no holes", len(archive))
	}
	archivePath := f.newPath()
	requireSuccess(t, os.WriteFile(archivePath, archive, 0o600))
	extracted := f.runScript(f.newPlainTree(), "tar --xattrs --numeric-owner --delay-directory-restore -xpf "+archivePath)
	requireSameLines(t, "what GNU tar extracted", extracted, f.runScript(live, ""))

	f.runScript(live, deepPathScript)
	_, headers := f.packChain(layer.PackOptions{Layers: f.saveTree(live)})
	requireEqual(t, slices.ContainsFunc(headers, func(header *tar.Header) bool { return len(header.Linkname) > 5000 }), true)
}

func TestPackWritesDeletions(t *testing.T) {
	f := newFixture(t)
	base := f.saveTree(f.newPlainTree("deleted", "", "kept", "", "replaced/old", ""))
	fork := f.newUpperTree(base)
	f.runScript(fork, "touch temporary")
	f.saveTree(fork)
	f.runScript(fork, "rm -r deleted replaced temporary; mkdir replaced; touch replaced/new")
	chain := f.saveTree(fork)
	listNames := func(options layer.PackOptions) (names []string) {
		_, headers := f.packChain(options)
		for _, header := range headers {
			names = append(names, header.Name)
		}
		return names
	}
	requireSameLines(t, "the changes", listNames(layer.PackOptions{Lower: base, Layers: chain[1:]}),
		[]string{"./", ".wh.deleted", "replaced/", "replaced/.wh..wh..opq", "replaced/new"})
	requireSameLines(t, "the tree", listNames(layer.PackOptions{Layers: chain, Prefix: "workspace"}),
		[]string{"workspace/", "workspace/.wh..wh..opq", "workspace/kept", "workspace/replaced/", "workspace/replaced/new"})
}

func TestAdoptKeepsTheOverlaysTree(t *testing.T) {
	f := newFixture(t)
	base := f.saveTree(f.newPlainTree("deleted", "", "dir/old", ""))
	fork := f.newUpperTree(base)
	expected := f.runScript(fork, "rm -r deleted dir; mkdir dir; touch dir/new; chown 70 . 2>/dev/null || true; chmod 555 .")
	id, err := f.session.Adopt(t.Context(), fork.LiveDir)
	requireSuccess(t, err)
	f.requireTree(append(base, id), expected)
}
