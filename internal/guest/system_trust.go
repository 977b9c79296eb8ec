package guest

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/berth/berth/internal/guest/inherit"
	"github.com/berth/berth/internal/wire"
)

// systemTrust keeps the sandbox's certificate authority in the image's own bundles, for clients that have lost the variables.
// Its failures are only logged: the root file system may be read-only or full, and the variables work without it.
type systemTrust struct {
	mu sync.Mutex
	// certificate is empty in a sandbox without a secret or an image.
	certificate string
	// checkedFiles has the status of each of inherit.SystemBundlePaths after its last update.
	checkedFiles map[string]fs.FileInfo
}

// install adds the authority of trust, if it has one for the system. scratchDir is the guest's.
func (t *systemTrust) install(trust *wire.Trust, scratchDir string) {
	if trust == nil || trust.SystemAuthority == "" {
		return
	}
	t.mu.Lock()
	t.certificate = trust.SystemAuthority
	t.checkedFiles = map[string]fs.FileInfo{}
	t.mu.Unlock()
	t.refresh()
	logTrustError(writeSystemFile(inherit.LoginProfilePath, inherit.FormatLoginProfile(scratchDir, trust.GitParameters), 0o644))
	logTrustError(writeSystemFile(inherit.SudoersPath, inherit.FormatSudoers(), inherit.SudoersMode))
}

// refresh updates each bundle that has changed, as it does when a package runs update-ca-certificates.
func (t *systemTrust) refresh() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.certificate == "" {
		return
	}
	for _, path := range inherit.SystemBundlePaths {
		info, err := os.Stat(path)
		if err != nil || isUnchangedFile(t.checkedFiles[path], info) {
			continue
		}
		resolved, err := filepath.EvalSymlinks(path)
		if err == nil && info.Mode().IsRegular() && inherit.MayHoldAuthority(resolved, info.Size()) && isInRootMount(resolved) {
			logTrustError(withCapabilities(func() error { return inherit.ReplaceAuthority(resolved, t.certificate) }))
		}
		t.checkedFiles[path], _ = os.Stat(path) // after a failure, the next call checks it again
	}
}

func isUnchangedFile(previous, current fs.FileInfo) bool {
	return previous != nil && os.SameFile(previous, current) &&
		previous.Size() == current.Size() && previous.ModTime().Equal(current.ModTime())
}

// writeSystemFile writes a file in a directory of /etc, which it creates for a package that is installed later.
// It does nothing unless the guest is root, since root's programs trust the file.
func writeSystemFile(path, content string, mode fs.FileMode) error {
	if current, _ := os.ReadFile(path); string(current) == content || os.Geteuid() != 0 || !isInRootMount(path) { //nolint:gosec // a constant
		return nil
	}
	dir := filepath.Dir(path)
	_ = os.Mkdir(dir, 0o755) //nolint:gosec // as packages create it
	if resolved, _ := filepath.EvalSymlinks(dir); resolved != dir {
		return nil
	}
	return os.WriteFile(path, []byte(content), mode)
}

// isInRootMount is false for a path in a volume, which may be the host's own trust store. path has no symbolic links.
func isInRootMount(path string) bool {
	return !slices.ContainsFunc(listMountsBelow(""), func(mount string) bool { return strings.HasPrefix(path+"/", mount+"/") })
}

func logTrustError(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "berth-guest: add the sandbox's certificate authority to the system's:", err)
	}
}
