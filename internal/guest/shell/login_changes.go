package shell

import (
	"hash/fnv"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/berth/berth/internal/shellword"
	"github.com/berth/berth/internal/wire"
)

// listUserLoginFiles lists the regular files that a login reads, directly or through a profile.
// It omits systemProfile, which would reset the PATH of an existing state.
func (m *Manager) listUserLoginFiles() []string {
	files := m.listLoginFiles()
	_, isBash := m.dialect.(bash)
	if bashrc := m.getenv("HOME") + "/.bashrc"; isBash && m.Bashrc && len(m.InitFiles) == 0 && !slices.Contains(files, bashrc) {
		files = append(files, bashrc)
	}
	return slices.DeleteFunc(files, func(file string) bool {
		info, err := os.Stat(file)
		return file == systemProfile || err != nil || !info.Mode().IsRegular()
	})
}

// hashFiles returns a hash of the content of each readable file, by path. The map is never nil.
func hashFiles(files []string) map[string]uint64 {
	hashes := map[string]uint64{}
	for _, file := range files {
		if content, err := os.ReadFile(file); err == nil {
			hash := fnv.New64a()
			_, _ = hash.Write(content)
			hashes[file] = hash.Sum64()
		}
	}
	return hashes
}

// buildChangedLoginScript returns the commands that source the user's login files which are new or changed since the login of s.
func (m *Manager) buildChangedLoginScript(s *state) string {
	if s.LoginHashes == nil {
		return ""
	}
	files := m.listUserLoginFiles()
	hashes := hashFiles(files)
	var script strings.Builder
	for _, file := range files {
		if hashes[file] != s.LoginHashes[file] {
			script.WriteString(m.dialect.getBuiltinPrefix() + ". " + shellword.Quote(file) + "\n")
		}
	}
	return script.String()
}

// buildOverrideScript returns the commands that set the directory and the variables of s which take precedence over login files:
// the configured ones, and those of launchEnv.
func (m *Manager) buildOverrideScript(s *state, launchEnv []wire.Variable) string {
	names := slices.Collect(maps.Keys(s.Applied))
	for _, v := range launchEnv {
		names = append(names, v.Name)
	}
	var script strings.Builder
	script.WriteString(m.dialect.getBuiltinPrefix() + "cd " + shellword.Quote(s.Cwd) + "\n")
	for _, v := range s.Vars {
		if slices.Contains(names, v.Name) {
			script.WriteString(m.dialect.formatDeclaration(v))
		}
	}
	return script.String()
}
