package guest

import (
	"os"
	"path/filepath"
)

// linkProject makes a copied project's host path lead to /workspace. It leaves alone what the image has at
// that path, and does nothing in a read-only root: the project is still at /workspace.
func linkProject(hostPath string) {
	if hostPath != "" && os.MkdirAll(filepath.Dir(hostPath), 0o755) == nil { //nolint:gosec // the sandbox's user must pass through
		_ = os.Symlink("/workspace", hostPath)
	}
}
