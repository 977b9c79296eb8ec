package search

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/berth/berth/internal/wire/ignore"
)

// loadParentIgnores returns the rules of root's parents in its repository. There are none
// if they ignore root itself, since the caller has named it explicitly.
func loadParentIgnores(root string) *ignore.Rules {
	var dirs []string
	for dir := root; ; dir = filepath.Dir(dir) {
		dirs = append(dirs, dir)
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			break
		}
		if dir == "/" {
			return nil
		}
	}
	var rules *ignore.Rules
	for i := len(dirs) - 1; i > 0; i-- {
		rules = rules.Enter(withTrailingSlash(dirs[i]), i == len(dirs)-1, true)
		if rules.Match(dirs[i-1], filepath.Base(dirs[i-1]), true) {
			return nil
		}
	}
	return rules
}

func withTrailingSlash(dir string) string { return strings.TrimSuffix(dir, "/") + "/" }
