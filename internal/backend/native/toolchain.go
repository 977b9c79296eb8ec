package native

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/wire"
)

// toolchain is a known kind of directory that holds compilers or interpreters.
// Its lists are separated by spaces.
type toolchain struct {
	// A PATH entry belongs to it if it lies in a directory whose path ends in one
	// of the names, or that the variable names, or that holds the marker.
	names, variable, marker string
	// parts are what is shown of the directory. Most credential files are outside them, and
	// credentials has the patterns of those that are inside.
	parts, credentials string
	// export passes the variable on, for programs that only read from it.
	export bool
}

var (
	rustup = toolchain{names: ".rustup", variable: "RUSTUP_HOME", parts: "settings.toml toolchains", export: true}
	// optPrefix is a program's own prefix below /opt.
	optPrefix  = toolchain{parts: "bin include lib lib64 libexec nvvm sbin share targets"}
	toolchains = []toolchain{
		{names: ".pyenv", variable: "PYENV_ROOT", parts: "bin libexec plugins pyenv.d shims version versions",
			credentials: "versions/*/pip.conf versions/*/.condarc", export: true},
		{names: ".rbenv", variable: "RBENV_ROOT", parts: "bin libexec plugins rbenv.d shims version versions",
			credentials: "versions/*/etc/gemrc", export: true},
		{names: ".nodenv", variable: "NODENV_ROOT", parts: "bin libexec plugins nodenv.d shims version versions",
			credentials: "versions/*/etc/npmrc", export: true},
		{names: ".goenv", variable: "GOENV_ROOT", parts: "bin libexec plugins goenv.d shims version versions", export: true},
		{names: ".nvm .config/nvm", variable: "NVM_DIR", parts: "alias nvm-exec nvm.sh versions",
			credentials: "versions/*/*/etc/npmrc", export: true},
		{names: ".fnm .local/share/fnm", variable: "FNM_DIR", parts: "aliases fnm node-versions",
			credentials: "node-versions/*/*/etc/npmrc"},
		{names: ".volta", variable: "VOLTA_HOME", parts: "bin layout.v* tools", //nolint:gosec // the credentials are paths
			credentials: "tools/image/node/*/etc/npmrc", export: true},
		{names: ".bun", variable: "BUN_INSTALL", parts: "bin"},
		{names: ".deno", variable: "DENO_INSTALL", parts: "bin"},
		{names: ".cargo", variable: "CARGO_HOME", parts: "bin"},
		rustup,
		{names: ".asdf", variable: "ASDF_DATA_DIR", parts: "bin installs lib plugins shims",
			credentials: "installs/*/*/etc/npmrc installs/*/*/pip.conf", export: true},
		{names: ".local/share/mise", variable: "MISE_DATA_DIR", parts: "installs",
			credentials: "installs/*/*/etc/npmrc installs/*/*/pip.conf"},
		{names: ".local/share/uv", parts: "python"},
		{names: ".sdkman", variable: "SDKMAN_DIR", parts: "candidates"},
		{names: ".ghcup", parts: "bin ghc hls"},
		{names: ".linuxbrew", variable: "HOMEBREW_PREFIX", parts: "Cellar bin include lib opt sbin share"},
		{marker: "pkg/tool", parts: "VERSION api bin go.env lib misc pkg src"}, // Go itself
		{marker: "conda-meta", parts: "*-conda-* bin compiler_compat conda-meta condabin envs include lib libexec sbin share ssl",
			credentials: "envs/*/.condarc envs/*/pip.conf envs/*/etc/npmrc envs/*/etc/conda envs/*/conda-meta/state conda-meta/state"},
		{marker: "lib/jvm.cfg", variable: "JAVA_HOME", parts: "bin conf include jmods lib release", export: true},
		{names: "go", variable: "GOPATH", parts: "bin"},
	}
)

// toolchainSet holds the toolchains that a sandbox is shown, each at its path on the host.
type toolchainSet struct {
	entries []wire.Entry
	// path is the part of the caller's PATH that the sandbox can see.
	path, exported []string
	// origin holds the variables from which findToolchains gives these tools again.
	origin map[string]string
}

// findToolchains searches the PATH of an environment.
func findToolchains(getenv func(string) string) toolchainSet {
	t := toolchainSet{origin: map[string]string{"HOME": getenv("HOME")}}
	for _, kind := range toolchains {
		if dir := getenv(kind.variable); filepath.IsAbs(dir) {
			t.origin[kind.variable] = filepath.Clean(dir)
		}
	}
	for _, dir := range filepath.SplitList(getenv("PATH")) {
		resolvedDir, err := filepath.EvalSymlinks(dir)
		if !filepath.IsAbs(dir) || err != nil {
			continue
		}
		if dir = filepath.Clean(dir); !t.addPathEntry(dir, resolvedDir) && resolvedDir != dir {
			t.addPathEntry(resolvedDir, resolvedDir)
		}
	}
	t.origin["PATH"] = strings.Join(t.path, ":")
	return t
}

// addPathEntry shows a PATH entry's toolchain, and reports whether the sandbox will see the entry.
func (t *toolchainSet) addPathEntry(dir, resolvedDir string) bool {
	kind, root := t.findToolchain(dir)
	switch t.addParts(kind, root); kind.variable {
	case "CARGO_HOME": // its programs only pass calls on to rustup's
		t.addParts(rustup, cmp.Or(t.origin[rustup.variable], filepath.Join(filepath.Dir(root), rustup.names)))
	case "ASDF_DATA_DIR":
		versions := newOptionalMount(filepath.Join(t.origin["HOME"], ".tool-versions"))
		if versions.Target = home + "/.tool-versions"; !t.exposesPath(versions.Target) {
			t.entries = append(t.entries, versions)
		}
	}
	seen := isSystemPath(dir) && isSystemPath(resolvedDir) || t.exposesPath(dir)
	if seen && !slices.Contains(t.path, dir) {
		t.path = append(t.path, dir)
	}
	return seen
}

func isSystemPath(path string) bool {
	return fstree.IsWithinAny(path, systemDirs)
}

// findToolchain finds the toolchain that holds a PATH entry. With none, the root is "".
func (t *toolchainSet) findToolchain(dir string) (_ toolchain, root string) {
	parent := filepath.Dir(dir)
	if slices.Contains(systemPath, dir) || parent == "/" || parent == t.origin["HOME"] {
		return toolchain{}, ""
	}
	for _, kind := range toolchains {
		if root := t.origin[kind.variable]; root != "" && root != "/" && fstree.IsWithin(dir, root) {
			return kind, root
		}
		for name := range strings.FieldsSeq(kind.names) {
			if before, _, found := strings.Cut(dir+"/", "/"+name+"/"); found {
				return kind, before + "/" + name
			}
		}
		if kind.marker != "" {
			if _, err := os.Stat(filepath.Join(parent, kind.marker)); err == nil {
				return kind, parent
			}
		}
	}
	if fstree.IsWithin(parent, "/opt") && filepath.Base(dir) == "bin" {
		return optPrefix, parent
	}
	return toolchain{}, ""
}

func (t *toolchainSet) addParts(kind toolchain, root string) {
	if root == "" {
		return
	}
	parts := listMatchingPaths(root, strings.Fields(kind.parts))
	if variable := kind.variable + "=" + root; kind.export && len(parts) > 0 && !slices.Contains(t.exported, variable) {
		t.exported = append(t.exported, variable)
	}
	// Any other directory may be a project, where a sandbox may have made the link.
	followLinks := kind.marker == "" && strings.HasPrefix(root, t.origin["HOME"]+"/.")
	before := len(t.entries)
	for _, part := range parts {
		e := newOptionalMount(part)
		if filepath.Base(part) == "shims" { // a version manager writes them anew after each install, and fails if it cannot
			e.Kind = wire.Layer
		}
		if to, err := os.Readlink(part); err == nil && !followLinks {
			e = newSymlinkEntry(part, to)
			e.Optional = true
		}
		if !isSystemPath(part) && !t.exposesPath(part) {
			t.entries = append(t.entries, e)
		}
	}
	if len(t.entries) == before && !isSystemPath(root) {
		return
	}
	for pattern := range strings.FieldsSeq(kind.credentials) {
		files, _ := fs.Glob(os.DirFS(root), pattern)
		for _, file := range files {
			t.entries = append(t.entries, newMaskEntry(filepath.Join(root, file)))
		}
	}
}

func (t *toolchainSet) exposesPath(path string) bool {
	return slices.ContainsFunc(t.entries, func(e wire.Entry) bool { return e.Kind != wire.Mask && fstree.IsWithin(path, e.Target) })
}

// buildEnvironment sends each package manager's installs to the sandbox's home, since all else is read-only.
func (t *toolchainSet) buildEnvironment() []string {
	const prefix = home + "/.local"
	path := append([]string{prefix + "/bin"}, t.path...)
	for _, dir := range systemPath {
		if !slices.Contains(path, dir) {
			path = append(path, dir)
		}
	}
	return append([]string{
		"PATH=" + strings.Join(path, ":"), "GOBIN=" + prefix + "/bin", "NPM_CONFIG_PREFIX=" + prefix, "CARGO_INSTALL_ROOT=" + prefix,
		"PIP_BREAK_SYSTEM_PACKAGES=1",
	}, t.exported...)
}
