package projectcopy

import (
	"context"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/wire/ignore"
	"github.com/berth/berth/internal/wire/worktree"
	"github.com/berth/berth/internal/workspace/hostgit"
)

// hostFilter judges the sandbox's paths by the host's own rules, since the sandbox can edit or delete its ignore files.
type hostFilter struct {
	projectDir     string
	protectedDirs  []string
	includes       *ignore.Rules
	globalExcludes func() string
	rulesByPrefix  map[string]*ignore.Rules
}

func (o *operation) newHostFilter(ctx context.Context) *hostFilter {
	filter := &hostFilter{
		projectDir:     o.Source.Dir,
		includes:       parsePatterns(strings.Join(o.Source.Include, "\n")),
		globalExcludes: sync.OnceValue(func() string { return hostgit.Git{Dir: o.Source.Dir}.ReadGlobalExcludes(ctx) }),
		rulesByPrefix:  map[string]*ignore.Rules{},
	}
	for _, dir := range o.baseline.GitDirs {
		filter.protectedDirs = append(filter.protectedDirs, foldPath(dir))
	}
	return filter
}

// foldPath maps the names that a case-insensitive file system may take for the same one to one form.
func foldPath(name string) string {
	return strings.Map(func(c rune) rune {
		if unicode.Is(unicode.Cf, c) { // HFS+ ignores these
			return -1
		}
		return unicode.ToLower(c)
	}, name)
}

// isReservedPath reports whether any file system could take an element of name for .git, or for one of Berth's temporary files.
func isReservedPath(name string) bool {
	for element := range strings.SplitSeq(foldPath(name), "/") {
		element = strings.TrimRight(element, ". ")
		if element == ".git" || element == "git~1" || strings.HasPrefix(element, worktree.TempPrefix) {
			return true
		}
	}
	return false
}

// isProtected reports whether name must never be written on the host.
func (f *hostFilter) isProtected(name string) bool {
	return isReservedPath(name) || fstree.IsWithinAny(foldPath(name), f.protectedDirs)
}

// isIgnored reports whether the host's git would ignore a new file at name.
func (f *hostFilter) isIgnored(name string) bool {
	var rules *ignore.Rules
	for _, current := range listPathAndParents(name) {
		prefix, base := path.Split(current)
		rules = f.loadRules(prefix, rules)
		if rules.Match(f.projectDir+"/"+current, base, current != name) {
			return true
		}
	}
	return false
}

func (f *hostFilter) loadRules(prefix string, parentRules *ignore.Rules) *ignore.Rules {
	rules, isLoaded := f.rulesByPrefix[prefix]
	if isLoaded {
		return rules
	}
	dir := f.projectDir + "/" + prefix
	rules = parentRules
	if prefix == "" || HasRepository(dir) {
		rules = (*ignore.Rules)(nil).AddText(dir, f.globalExcludes()).AddFile(dir, dir+".git/info/exclude")
	}
	f.rulesByPrefix[prefix] = rules.AddFile(dir, dir+".gitignore")
	return f.rulesByPrefix[prefix]
}

func (f *hostFilter) isIncluded(name string) bool { return matchPatterns(f.includes, name) }

func parsePatterns(text string) *ignore.Rules { return (*ignore.Rules)(nil).AddText("/", text) }

// matchPatterns reports whether the result of parsePatterns matches the file at name, or a directory above it.
func matchPatterns(patterns *ignore.Rules, name string) bool {
	return slices.ContainsFunc(listPathAndParents(name), func(current string) bool {
		return patterns.Match("/"+current, path.Base(current), current != name)
	})
}

// sensitiveFiles are those that a program on the host acts on without being asked to. Patterns are in lower case.
var sensitiveFiles = []struct{ description, patterns string }{
	{"git hook", ".husky/ .githooks/ .git-hooks/ .pre-commit-config.y*ml *lefthook*.y*ml *lefthook*.toml .lefthook/ **/*.git/hooks/"},
	{"git setting", ".gitattributes .gitmodules .lfsconfig **/*.git/config"},
	{"shell setting", ".envrc .envrc.* .direnv/ mise*.toml .mise*.toml .mise/"},
	{"agent setting", ".claude/ .mcp.json .codex/ .gemini/ .cursor/ .cursorrules .opencode/ opencode.json* claude*.md agents.md gemini.md"},
	{"editor setting", ".vscode/ *.code-workspace .idea/ .zed/ .devcontainer/ .devcontainer.json .dir-locals.el .exrc .nvim.lua .nvimrc"},
	{"package manager setting", ".npmrc .yarnrc .yarnrc.yml .pnpmfile.cjs **/.cargo/config*"},
	{"CI workflow", "**/.github/workflows/ .gitlab-ci.yml"},
}

// newWarningFinder returns a function that says why a new version of a file deserves a review, or returns "".
func (o *operation) newWarningFinder(ctx context.Context) func(name string, next version) string {
	patterns := make([]*ignore.Rules, len(sensitiveFiles))
	for i, kind := range sensitiveFiles {
		patterns[i] = parsePatterns(strings.ReplaceAll(kind.patterns, " ", "\n"))
	}
	var hooksDir string
	if _, isRepository := o.baseline.Heads[""]; isRepository {
		hooksDir = filepath.Clean(strings.TrimPrefix(hostgit.Git{Dir: o.Source.Dir}.ReadHooksPath(ctx), o.Source.Dir+"/"))
	}
	return func(name string, next version) string {
		if hooksDir != "" && fstree.IsWithin(foldPath(name), foldPath(hooksDir)) {
			return sensitiveFiles[0].description
		}
		for i, kind := range sensitiveFiles {
			if matchPatterns(patterns[i], foldPath(name)) || next.isSymlink() && matchPatterns(patterns[i], foldPath(name)+"/file") {
				return kind.description
			}
		}
		var target strings.Builder
		if next.isSymlink() && next.size <= 4096 && next.writeContent(&target) == nil {
			if path.IsAbs(target.String()) || !filepath.IsLocal(path.Join(path.Dir(name), target.String())) {
				return "link out of the project"
			}
		}
		return ""
	}
}
