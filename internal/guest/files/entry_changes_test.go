package files

import (
	"errors"
	"os"
	"testing"

	"github.com/berth/berth/internal/wire"
)

func TestMoveRejectsALinkToItsDestination(t *testing.T) {
	f := newFixture(t, map[string]string{"file": "content"})
	requireNoError(t, os.Symlink("file", f.getPath("symlink")))
	requireNoError(t, os.Link(f.getPath("file"), f.getPath("hardlink")))
	for _, source := range []string{"hardlink", "symlink"} {
		err := getError(f, wire.MoveFile, wire.MoveRequest{PathRef: newRef(source), Destination: []byte("file")})
		if !errors.Is(err, wire.Invalid) {
			t.Errorf("moving %s got %v, expected an invalid request", source, err)
		}
	}
	mustCall(f, wire.MoveFile, wire.MoveRequest{PathRef: newRef("file"), Destination: []byte("file")})
	f.assertTree(map[string]string{"file": "content", "hardlink": "content", "symlink": "-> file"})
}
