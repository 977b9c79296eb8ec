package image

import (
	"cmp"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/profile"
)

// pathKind says whose a path in the state root is.
type pathKind int

const (
	// foreign is the operator's, and keeps its owner.
	foreign pathKind = iota
	// own is Berth's, and belongs to the runtime user.
	own
	// inherited moves to a new runtime user only if the last one owned it. So it is
	// with what was written in a sandbox, whose users mean nothing here, and with credential files.
	inherited
)

// ownNames are the patterns of what Berth makes in a profile's directory.
var ownNames = []string{
	".", "config.yaml", ".env", "auth.json", "active_profile", "api_port", "installation", config.SaltName, lockName,
	"sandboxes", "logs", "cache", "home", "audit", "kanban", "kanban.*", "gateway.*", "gateway_state.*", "daytona_known_hosts*",
	"serve", "previews",
}

// classifyPath takes a clean path, relative to the state root.
func classifyPath(name string) pathKind {
	parts := strings.Split(name, "/")
	if parts[0] == "profiles" {
		if len(parts) <= 2 {
			return own
		}
		parts = parts[2:]
	}
	switch first := parts[0]; {
	case first == "sandboxes" && len(parts) > 4, // below sandboxes/PROFILE/SANDBOX/workspace and the like
		first == "kanban" && slices.Contains(parts[:len(parts)-1], "workspaces"):
		return inherited
	case slices.ContainsFunc(ownNames, func(pattern string) bool { is, _ := path.Match(pattern, first); return is }):
		return own
	}
	return foreign
}

// listCredentialFiles lists the credential files in the profiles' directories, with the
// directories above them. Clones and imports make those, under any name.
func listCredentialFiles(root string) (names []string) {
	homes, _ := config.Home{Root: root}.ListProfiles()
	for _, home := range homes {
		c, err := config.Load(home)
		if err != nil {
			continue
		}
		dir, _ := filepath.Rel(root, home.Dir())
		for _, name := range profile.CredentialFiles(c) {
			for ; name != "."; name = path.Dir(name) {
				names = append(names, path.Join(dir, name))
			}
		}
	}
	return names
}

// chownTree gives what Berth has created to the runtime user. It continues after a failure,
// and returns the first. No link is followed.
func chownTree(u user, dir string) (failure error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	top, err := root.Stat(".")
	if err != nil {
		return err
	}
	previous, _ := getOwner(top)
	remapped := previous != u.uid && previous != 0
	var secrets []string
	if remapped {
		secrets = listCredentialFiles(dir)
	}
	_ = fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		k := classifyPath(name)
		if k == foreign && slices.Contains(secrets, name) {
			k = inherited
		}
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		if err != nil || name == "." {
			failure = cmp.Or(failure, err)
			return nil
		}
		if uid, gid := getOwner(info); (user{uid, gid}) != u && (k == own || k == inherited && remapped && uid == previous) {
			failure = cmp.Or(failure, root.Lchown(name, u.uid, u.gid))
		}
		if entry.IsDir() && (k == foreign || k == inherited && !remapped) {
			return fs.SkipDir
		}
		return nil
	})
	// The top comes last, so that a boot that is cut short is taken up by the next.
	return cmp.Or(failure, ensureOwnedDir(u, dir, 0o700))
}

// ensureOwnedDir changes a directory's owner and then, if it is still open to all as the image left it, its mode.
func ensureOwnedDir(u user, dir string, mode fs.FileMode) error {
	info, err := os.Stat(dir)
	if err != nil {
		return err
	}
	if uid, gid := getOwner(info); uid != u.uid || gid != u.gid {
		err = os.Chown(dir, u.uid, u.gid)
	}
	if err != nil || info.Mode()&fs.ModeSticky == 0 {
		return err
	}
	return os.Chmod(dir, mode)
}
