package files

import (
	"os"
	"strings"
	"testing"

	"github.com/berth/berth/internal/wire"
)

func TestReplacingAProjectDeletesReadOnlyDirectories(t *testing.T) {
	f := newFixture(t, map[string]string{"modules/read-only/file": "", "modules/volume/file": "", "lost+found/file": ""})
	requireNoError(t, os.Chmod(f.getPath("modules/read-only"), 0o500))
	request := wire.ProjectRequest{Dir: []byte(f.dir), Exclude: []string{"modules/volume"}, Replace: true}
	_, err := wire.WriteProject.Stream(t.Context(), f.conn, request, wire.IO{Stdin: strings.NewReader("")})
	requireNoError(t, err)
	f.assertTree(map[string]string{"modules/volume/file": "", "lost+found/file": ""})
}
