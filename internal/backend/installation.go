package backend

import (
	"crypto/rand"
	"os"
	"path/filepath"

	"github.com/berth/berth/internal/fstree"
)

// LoadInstallationID returns a random id, which is generated once for a state root. It distinguishes two roots that
// have the same path, on two machines or in two containers.
func LoadInstallationID(root string) (string, error) {
	id, err := fstree.ReadOrCreateFile(filepath.Join(root, "installation"), func() ([]byte, error) {
		return []byte(rand.Text()), os.MkdirAll(root, 0o700)
	})
	return string(id), err
}
