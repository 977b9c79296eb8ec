package agent

import (
	"encoding/json"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
)

const (
	elfMagic = "\x7fELF"
	// maxWrapperSize bounds what is read of an executable to classify it.
	maxWrapperSize = 8192
	nodeModules    = "node_modules"
)

// installerDirs are patterns of the directories, relative to the home directory, where installers put commands.
// A service's PATH lacks them, and a version manager's shim on the PATH works only on the host.
var installerDirs = []string{
	".local/bin", ".claude/local", ".opencode/bin", ".npm-global/bin", ".bun/bin", ".local/share/pnpm", ".nvm/versions/node/*/bin",
	".volta/tools/image/packages/*/bin", ".volta/tools/image/packages/@*/*/bin", ".volta/tools/image/node/*/bin",
	".local/share/fnm/aliases/default/bin", ".local/share/mise/installs/*/latest/bin", ".local/share/mise/installs/*/latest",
	".asdf/installs/nodejs/*/bin",
}

// shimNames are the executables that version managers link to under any name.
var shimNames = []string{"mise", "volta-shim", "snap"}

// installation is an agent on the host.
type installation struct {
	// entry is a native executable or, if isScript, a Node.js script.
	entry    string
	isScript bool
	// node is the host's Node.js for a script. It may be empty.
	node string
	// paths are the files, symbolic links and directories that the agent needs.
	paths []string
}

// findInstallation returns the first installation of preset that can run outside its own directories, or nil.
func findInstallation(preset *Preset, home string) *installation {
	if runtime.GOOS != "linux" {
		return nil
	}
	dirs := listSearchDirs(home)
	for _, dir := range dirs {
		entry, header := resolveCommand(filepath.Join(dir, preset.Name))
		firstLine, _, _ := strings.Cut(header, "\n")
		switch {
		case strings.HasPrefix(header, elfMagic):
			packageDir := filepath.Dir(filepath.Dir(entry))
			if info, err := os.Stat(filepath.Join(packageDir, preset.packageMarker)); err == nil && info.Mode().IsRegular() {
				return &installation{entry: entry, paths: []string{packageDir}}
			}
			return &installation{entry: entry, paths: []string{entry}}
		case strings.HasPrefix(firstLine, "#!") && strings.Contains(firstLine, "node"):
			found := &installation{entry: entry, isScript: true, paths: []string{entry}}
			if packageDir := findPackageDir(entry); packageDir != "" {
				found.paths = appendPackage(nil, packageDir)
			}
			if found.node = findNode(append([]string{dir}, dirs...)); found.node != "" {
				found.paths = append(found.paths, found.node)
			}
			return found
		}
	}
	return nil
}

func listSearchDirs(home string) []string {
	dirs := slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(dir string) bool { return !filepath.IsAbs(dir) })
	for _, pattern := range installerDirs {
		matches, _ := filepath.Glob(filepath.Join(home, pattern)) // fails only for a home with pattern characters
		slices.Reverse(matches)                                   // so that a later version comes first
		dirs = append(dirs, matches...)
	}
	return dirs
}

func findNode(dirs []string) string {
	for _, dir := range dirs {
		if entry, header := resolveCommand(filepath.Join(dir, "node")); strings.HasPrefix(header, elfMagic) {
			return entry
		}
	}
	return ""
}

// resolveCommand follows symbolic links, and the shell scripts of pnpm and of Claude Code's
// local installer. It returns the file that runs and its first bytes, or nothing.
func resolveCommand(command string) (entry, header string) {
	entry, header = readHeader(command)
	if firstLine, _, _ := strings.Cut(header, "\n"); strings.HasPrefix(firstLine, "#!") && strings.HasSuffix(firstLine, "sh") {
		pattern := regexp.MustCompile(`(?m)^\s*exec .*"(\$basedir)?(/[^"]*node_modules/[^"]+)"`)
		if match := pattern.FindStringSubmatch(header); match != nil {
			return readHeader(strings.Replace(match[1], "$basedir", filepath.Dir(entry), 1) + match[2])
		}
	}
	return entry, header
}

func readHeader(path string) (realPath, header string) {
	realPath, err := filepath.EvalSymlinks(path)
	if err != nil || slices.Contains(shimNames, filepath.Base(realPath)) {
		return "", ""
	}
	if info, err := os.Stat(realPath); err != nil || !info.Mode().IsRegular() || info.Mode()&0o111 == 0 {
		return "", ""
	}
	file, err := os.Open(realPath)
	if err != nil {
		return "", ""
	}
	defer func() { _ = file.Close() }()
	content, _ := io.ReadAll(io.LimitReader(file, maxWrapperSize)) // a short header matches nothing
	return realPath, string(content)
}

// findPackageDir returns the directory of the installed npm package that contains path, or "".
func findPackageDir(path string) string {
	prefix, rest, isInstalled := strings.CutLast(path, "/"+nodeModules+"/")
	if !isInstalled {
		return ""
	}
	elements := strings.Split(rest, "/")
	if strings.HasPrefix(rest, "@") && len(elements) > 1 {
		return filepath.Join(prefix, nodeModules, elements[0], elements[1])
	}
	return filepath.Join(prefix, nodeModules, elements[0])
}

// appendPackage appends packageDir and the packages that it depends on, wherever the package manager has put them.
func appendPackage(paths []string, packageDir string) []string {
	if slices.Contains(paths, packageDir) {
		return paths
	}
	paths = append(paths, packageDir)
	var manifest struct{ Dependencies, OptionalDependencies map[string]string }
	content, err := os.ReadFile(filepath.Join(packageDir, "package.json"))
	if err != nil || json.Unmarshal(content, &manifest) != nil {
		return paths
	}
	for _, name := range slices.AppendSeq(slices.Collect(maps.Keys(manifest.Dependencies)), maps.Keys(manifest.OptionalDependencies)) {
		for dir := packageDir; dir != "/" && filepath.IsLocal(name); dir = filepath.Dir(dir) {
			candidate := filepath.Join(dir, nodeModules, name)
			realDir, err := filepath.EvalSymlinks(candidate)
			if err != nil {
				continue
			}
			if realDir != candidate {
				paths = append(paths, candidate)
			}
			if findPackageDir(realDir) == realDir {
				paths = appendPackage(paths, realDir)
			}
			break
		}
	}
	return paths
}
