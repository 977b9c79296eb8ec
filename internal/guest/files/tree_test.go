package files

import (
	"os"
	"strings"
	"testing"

	"github.com/berth/berth/internal/wire"
)

func TestUnpackMergesAPackedTree(t *testing.T) {
	source := newFixture(t, map[string]string{"tree/dir/file": "new"})
	requireNoError(t, os.Symlink("dir/file", source.getPath("tree/link")))
	_, packed := mustCall(source, wire.PackTree, wire.PackRequest{PathRef: newRef("tree")})

	target := newFixture(t, map[string]string{"dir/file": "older", "other": "unchanged"})
	request := wire.UnpackRequest{PathRef: newRef(".")}
	_, err := wire.UnpackTree.Stream(t.Context(), target.conn, request, wire.IO{Stdin: strings.NewReader(packed)})
	requireNoError(t, err)
	target.assertTree(map[string]string{"dir/file": "new", "link": "-> dir/file", "other": "unchanged"})
}

func TestReplaceTreeKeepsModesAndExcludedPaths(t *testing.T) {
	request := wire.TreeRequest{PathRef: newRef("."), Exclude: []string{"dir/volume"}}
	source := newFixture(t, map[string]string{"unreadable": "content", "dir/volume/source": ""})
	requireNoError(t, os.Chmod(source.getPath("unreadable"), 0))
	_, exported := mustCall(source, wire.ExportTree, request)
	source.assertMode("unreadable", 0)

	target := newFixture(t, map[string]string{"dir/stale": "", "dir/volume/target": "unchanged"})
	_, err := wire.ReplaceTree.Stream(t.Context(), target.conn, request, wire.IO{Stdin: strings.NewReader(exported)})
	requireNoError(t, err)
	target.assertMode("unreadable", 0)
	requireNoError(t, os.Chmod(target.getPath("unreadable"), 0o600))
	target.assertTree(map[string]string{"unreadable": "content", "dir/volume/target": "unchanged"})
}
