package hostgit

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// SandboxConfig is the part of the user's git configuration that a sandbox gets. It has no credential, and names no program but git-lfs.
type SandboxConfig struct {
	// Config is the content of a repository's config file.
	Config string
	// Global is the part of Config that every repository needs: the author, the committer and the LFS filter.
	Global string
	// Exclude and Attributes are the contents of info/exclude and info/attributes, with the user's global files in front.
	Exclude, Attributes string
	// Notices name the settings that change what a commit holds, and that were left out.
	Notices []string
}

// SystemConfigInclude starts a file that replaces git's system config.
const SystemConfigInclude = "[include]\n\tpath = /etc/gitconfig\n"

const identityKeys = "user.name user.email user.useconfigonly author.name author.email committer.name committer.email"

// allowedKeys are the settings that a sandbox gets. A * stands for any subsection.
var allowedKeys = strings.Fields(identityKeys + `
	core.repositoryformatversion core.filemode core.autocrlf core.eol core.safecrlf core.whitespace core.quotepath core.commentchar
	core.sparsecheckout core.sparsecheckoutcone index.sparse extensions.objectformat extensions.refstorage extensions.partialclone
	remote.*.url remote.*.pushurl remote.*.fetch remote.*.push remote.*.tagopt remote.*.promisor remote.*.partialclonefilter
	remote.pushdefault branch.*.remote branch.*.pushremote branch.*.merge branch.*.rebase branch.autosetuprebase
	submodule.*.url submodule.*.active submodule.*.branch submodule.active submodule.recurse lfs.url lfs.repositoryformatversion
	init.defaultbranch pull.rebase pull.ff push.default push.autosetupremote fetch.prune merge.ff merge.conflictstyle
	rebase.autosquash rebase.autostash i18n.commitencoding`)

// multiValuedKeys are those of allowedKeys whose values accumulate. For any other key, the last value applies.
var multiValuedKeys = strings.Fields(`remote.*.url remote.*.pushurl remote.*.fetch remote.*.push branch.*.merge submodule.active`)

// lfsFilter is what `git lfs install` writes. The user's own values may be paths on the host.
const lfsFilter = `[filter "lfs"]
	clean = git-lfs clean -- %f
	smudge = git-lfs smudge -- %f
	process = git-lfs filter-process
	required = true
`

type setting struct{ section, subsection, name, value string }

func (s setting) formatKey() string { return s.section + "." + s.subsection + "." + s.name }

func (s setting) formatPattern() string {
	if s.subsection == "" {
		return s.section + "." + s.name
	}
	return s.section + ".*." + s.name
}

// readSettings returns the settings of every scope, with includes resolved, in the order in which they override each other.
func (g Git) readSettings(ctx context.Context) (settings []setting, err error) {
	output, err := g.Run(ctx, "config", "--null", "--list")
	for _, record := range SplitNUL(output) {
		key, value, hasValue := strings.Cut(record, "\n")
		if !hasValue {
			value = "true"
		}
		section, name, _ := strings.Cut(key, ".")
		parsed := setting{section: section, name: name, value: value}
		if subsection, name, hasSubsection := strings.CutLast(name, "."); hasSubsection {
			parsed.subsection = subsection
			parsed.name = name
		}
		settings = append(settings, parsed)
	}
	return settings, err
}

// BuildSandboxConfig derives a sandbox's configuration from the settings that apply in the repository.
func (r Repository) BuildSandboxConfig(ctx context.Context) (SandboxConfig, error) {
	settings, err := r.readSettings(ctx)
	if err != nil {
		return SandboxConfig{}, err
	}
	return SandboxConfig{
		Config:     formatConfig(settings, allowedKeys),
		Global:     formatSettings(settings, strings.Fields(identityKeys)),
		Exclude:    r.readGlobalFile(settings, "excludesfile", "ignore") + readText(filepath.Join(r.CommonDir, "info", "exclude")),
		Attributes: r.readGlobalFile(settings, "attributesfile", "attributes") + readText(filepath.Join(r.CommonDir, "info", "attributes")),
		Notices:    listNotices(settings),
	}, nil
}

func listNotices(settings []setting) (notices []string) {
	if !slices.Contains([]string{"", "false", "no", "off", "0"}, strings.ToLower(findValue(settings, "commit.gpgsign"))) {
		notices = append(notices, "commits made in the sandbox are not signed, because your signing key stays on the host")
	}
	for _, filter := range settings {
		if filter.formatPattern() == "filter.*.clean" && filter.subsection != "lfs" {
			const format = "the git filter %q does not run in the sandbox, so commits made there hold its files unfiltered"
			notices = append(notices, fmt.Sprintf(format, filter.subsection))
		}
	}
	return notices
}

// ReadGlobalExcludes returns the user's global ignore list, as it applies in g.Dir. It works without git too.
func (g Git) ReadGlobalExcludes(ctx context.Context) string {
	settings, _ := g.readSettings(ctx) // without them, the file is at its default path
	return g.readGlobalFile(settings, "excludesfile", "ignore")
}

// ReadHooksPath returns the user's core.hooksPath, or "" if it is unset or cannot be read.
func (g Git) ReadHooksPath(ctx context.Context) string {
	output, _ := g.Run(ctx, "config", "--null", "--path", "--get-all", "core.hooksPath")
	if values := SplitNUL(output); len(values) > 1 {
		return values[len(values)-2] // the last one is Stream's own
	}
	return ""
}

// formatConfig returns a repository's config file with those of settings that match keys.
func formatConfig(settings []setting, keys []string) string {
	return "[core]\n\tbare = false\n\tlogallrefupdates = true\n" + formatSettings(settings, keys)
}

func formatSettings(settings []setting, keys []string) string {
	var text strings.Builder
	var lastHeader string
	lastIndexes := map[string]int{}
	for index, current := range settings {
		lastIndexes[current.formatKey()] = index
	}
	for index, current := range settings {
		// `git config KEY VALUE` fails if a file has the key twice.
		isOverridden := lastIndexes[current.formatKey()] != index && !slices.Contains(multiValuedKeys, current.formatPattern())
		if isOverridden || !slices.Contains(keys, current.formatPattern()) {
			continue
		}
		header := current.section
		if current.subsection != "" {
			header += " " + Quote(StripCredentials(current.subsection))
		}
		if header != lastHeader {
			text.WriteString("[" + header + "]\n")
			lastHeader = header
		}
		text.WriteString("\t" + current.name + " = " + Quote(StripCredentials(current.value)) + "\n")
	}
	if slices.ContainsFunc(settings, func(s setting) bool { return s.section == "filter" && s.subsection == "lfs" }) {
		text.WriteString(lfsFilter)
	}
	return text.String()
}

var getEscaper = sync.OnceValue(func() *strings.Replacer { return strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`) })

// Quote returns text as a quoted string of a config file or of fast-import.
func Quote(text string) string { return `"` + getEscaper().Replace(text) + `"` }

// StripCredentials returns a URL without its password and query, and without its user unless that is an SSH account.
// Any other text is returned as it is.
func StripCredentials(text string) string {
	scheme, rest, isURL := strings.Cut(text, "://")
	if !isURL {
		return text
	}
	// url.Parse rejects the unescaped characters that real passwords have, such as / and #.
	if userInfo, location, hasUserInfo := strings.CutLast(rest, "@"); hasUserInfo && !isPathWithAtSign(text) {
		rest = location
		if user, _, _ := strings.Cut(userInfo, ":"); strings.Contains(scheme, "ssh") {
			rest = user + "@" + location
		}
	}
	rest, _, _ = strings.Cut(rest, "?")
	return scheme + "://" + rest
}

// isPathWithAtSign reports whether a URL that has an @ is valid and has no user, as in https://host/@scope/name.
func isPathWithAtSign(text string) bool {
	parsed, err := url.Parse(text)
	return err == nil && parsed.User == nil
}

func findValue(settings []setting, key string) (value string) {
	for _, candidate := range settings {
		if candidate.formatPattern() == key {
			value = candidate.value
		}
	}
	return value
}

// readGlobalFile returns the file that core.<key> names, or else defaultName in git's XDG directory.
func (g Git) readGlobalFile(settings []setting, key, defaultName string) string {
	home, _ := os.UserHomeDir()
	path := findValue(settings, "core."+key)
	switch configHome := os.Getenv("XDG_CONFIG_HOME"); {
	case strings.HasPrefix(path, "~/"):
		path = filepath.Join(home, path[2:])
	case path != "":
		path = resolvePath(g.Dir, path)
	case configHome != "":
		path = filepath.Join(configHome, "git", defaultName)
	default:
		path = filepath.Join(home, ".config", "git", defaultName)
	}
	return readText(path)
}

// readText returns a file's lines, each with its newline, and nothing for a file that cannot be read.
func readText(path string) string {
	content, _ := os.ReadFile(path) //nolint:gosec // the user's own setting names it
	if len(content) == 0 {
		return ""
	}
	return strings.TrimSuffix(strings.TrimPrefix(string(content), "\ufeff"), "\n") + "\n"
}
