package workspace

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/fstree"
)

// virtualenvNames are the directories at the top of a project that may be a virtualenv.
var virtualenvNames = []string{".venv", "venv", "env"}

// RelinkVirtualenvs makes what a sandbox has installed since startTime in project's virtualenvs run on the host too. Python
// writes absolute paths into scripts and editable installs, and the host path works on both sides if isVisible is true of it.
func RelinkVirtualenvs(project string, startTime time.Time, isVisible func(hostPath string) bool) {
	for _, name := range virtualenvNames {
		marker := filepath.Join(project, name, "pyvenv.cfg")
		if _, err := os.Lstat(marker); err != nil {
			continue
		}
		root, err := os.OpenRoot(project)
		if err != nil {
			return
		}
		if names := listInstalledFiles(root, name, startTime); len(names) > 0 && isVisible(marker) {
			for _, name := range names {
				_ = relinkFile(root, name) // it still works in the sandbox
			}
		}
		_ = root.Close()
	}
}

// listInstalledFiles returns the files of a virtualenv that can name its path, in the directories that have changed since startTime.
func listInstalledFiles(project *os.Root, virtualenv string, startTime time.Time) (names []string) {
	const timestampGranularity = 2 * time.Second
	siteDirs, _ := fs.Glob(project.FS(), virtualenv+"/lib/*/site-packages") // the pattern is valid
	for _, dir := range append(siteDirs, virtualenv+"/bin") {
		if info, err := project.Lstat(dir); err != nil || info.ModTime().Before(startTime.Add(-timestampGranularity)) {
			continue
		}
		entries, _ := fs.ReadDir(project.FS(), dir) // it may have been deleted
		for _, entry := range entries {
			if entry.Type().IsRegular() && IsVirtualenvScript(dir+"/"+entry.Name()) {
				names = append(names, dir+"/"+entry.Name())
			}
		}
	}
	return names
}

// MaxScriptSize is the size of the largest file of a virtualenv that is relinked.
const MaxScriptSize = 64 << 10

// IsVirtualenvScript reports whether name, relative to a project, is a script or an editable install in what may be a virtualenv.
func IsVirtualenvScript(name string) bool {
	virtualenv, rest, _ := strings.Cut(name, "/")
	return slices.Contains(virtualenvNames, virtualenv) &&
		slices.ContainsFunc([]string{"bin/*", "lib/*/site-packages/*.pth", "lib/*/site-packages/__editable__*"}, func(pattern string) bool {
			isMatch, _ := filepath.Match(pattern, rest) // the pattern is valid
			return isMatch
		})
}

var getSandboxPathPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?m)(^|^#!|["'= ])` + backend.Workspace + `(/|["']|$)`)
})

// RelinkScript returns the text content with project's host path in place of /workspace, or nil if it needs no change or cannot have it.
func RelinkScript(content []byte, project string) []byte {
	needsQuotes := strings.ContainsAny(project, " \t\n\"'`$\\") // which a #! line cannot have
	if needsQuotes || fstree.IsWithin(project, backend.Workspace) || bytes.IndexByte(content, 0) >= 0 {
		return nil
	}
	if !getSandboxPathPattern().Match(content) {
		return nil
	}
	return getSandboxPathPattern().ReplaceAll(content, []byte("${1}"+project+"${2}"))
}

// relinkFile applies RelinkScript to a small file.
func relinkFile(project *os.Root, name string) error {
	info, err := project.Lstat(name)
	if err != nil || info.Size() > MaxScriptSize {
		return err
	}
	content := RelinkScript(readRegularFile(project, name), project.Name())
	if content == nil {
		return nil
	}
	return writeAtomically(project, name, string(content), info.Mode().Perm())
}
