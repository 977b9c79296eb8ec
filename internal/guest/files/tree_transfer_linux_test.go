package files

import (
	"io/fs"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/berth/berth/internal/wire"
)

func TestReplaceTreeKeepsFIFOs(t *testing.T) {
	request := wire.TreeRequest{PathRef: newRef(".")}
	source := newFixture(t, nil)
	requireNoError(t, syscall.Mkfifo(source.getPath("pipe"), 0o600))
	_, exported := mustCall(source, wire.ExportTree, request)

	target := newFixture(t, nil)
	_, err := wire.ReplaceTree.Stream(t.Context(), target.conn, request, wire.IO{Stdin: strings.NewReader(exported)})
	requireNoError(t, err)
	info, err := os.Lstat(target.getPath("pipe"))
	requireNoError(t, err)
	if info.Mode() != fs.ModeNamedPipe|0o600 {
		t.Errorf("got mode %v, expected a FIFO with mode 0600", info.Mode())
	}
}
