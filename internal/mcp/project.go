package mcp

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/sandbox"
	"github.com/berth/berth/internal/workspace"
)

// project is the host directory that is mounted or copied at /workspace, or "". A client
// tells its model that directory, so the model uses paths that the sandbox lacks.
type project string

func findProject(d sandbox.Layout) project {
	if d.IsHostFileSystem() {
		return ""
	}
	if d.Spec.Copy != nil && !d.SharedFileSystem {
		return project(d.Spec.Copy.Dir)
	}
	for _, volume := range d.Spec.Volumes {
		if volume.Target == backend.Workspace && !volume.IsNamed() {
			return project(volume.Source)
		}
	}
	return project(d.Spec.Project)
}

// isRepositorySubdirectory reports whether the mounted project is below the top of a repository. Its host path then needs no mapping.
func isRepositorySubdirectory(d sandbox.Layout) bool {
	return d.Spec.Project != "" && d.Spec.GetProjectLink() != "" && workspace.IsRepositorySubdirectory(d.Spec.Project)
}

// mapPath converts a host path within the project to its path in the sandbox, and
// returns any other path unchanged. It compares directories by identity, because
// symlinks, "~" and a case-insensitive file system give the project several paths.
func (p project) mapPath(path string) string {
	if p == "" {
		return path
	}
	hostPath := path
	if rest, inHome := strings.CutPrefix(path, "~/"); inHome {
		home, err := os.UserHomeDir()
		if err != nil {
			return path
		}
		hostPath = home + "/" + rest
	}
	if !filepath.IsAbs(hostPath) || p.isSandboxPath(path) {
		return path
	}
	projectInfo, err := os.Stat(string(p))
	if err != nil {
		return path
	}
	for end := 1; end <= len(hostPath); end++ {
		if end < len(hostPath) && hostPath[end] != '/' {
			continue
		}
		info, err := os.Stat(hostPath[:end])
		if err != nil {
			break
		}
		if rest := hostPath[end:]; os.SameFile(info, projectInfo) && filepath.IsLocal("./"+rest) {
			return backend.Workspace + rest
		}
	}
	return path
}

// mapGlob applies mapPath to a glob, which may be negated.
func (p project) mapGlob(glob string) string {
	if rest, isNegated := strings.CutPrefix(glob, "!"); isNegated {
		return "!" + p.mapPath(rest)
	}
	return p.mapPath(glob)
}

// isSandboxPath reports whether path is within /workspace in the sandbox. A project
// at /workspace/app on the host makes that ambiguous, and its own entry "app" wins.
func (p project) isSandboxPath(path string) bool {
	rest, inWorkspace := strings.CutPrefix(path+"/", backend.Workspace+"/")
	if !inWorkspace || !fstree.IsWithin(string(p), backend.Workspace) {
		return inWorkspace
	}
	firstElement, _, _ := strings.Cut(rest, "/")
	_, err := os.Lstat(filepath.Join(string(p), firstElement))
	return err == nil
}

// patchHeaderPattern matches a line of a V4A patch that names a file: its verb, and its paths.
var patchHeaderPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?m)^([ \t]*\*\*\* (?:Add File|Update File|Delete File|Move File|Move to):[ \t]*)(.*\S)`)
})

// mapPatch applies mapPath to the headers of a V4A patch.
func (p project) mapPatch(patch string) string {
	if p == "" {
		return patch
	}
	return patchHeaderPattern().ReplaceAllStringFunc(patch, func(line string) string {
		match := patchHeaderPattern().FindStringSubmatch(line)
		if from, to, isMove := strings.Cut(match[2], " -> "); isMove {
			return match[1] + p.mapPath(from) + " -> " + p.mapPath(to)
		}
		return match[1] + p.mapPath(match[2])
	})
}

// explainHostPath returns a hint for shell text that contains the project's host path, or "".
func (p project) explainHostPath(command string) string {
	if p == "" || !strings.Contains(command, string(p)) || p.isSandboxPath(string(p)) {
		return ""
	}
	return string(p) + " is the project's path on the host. In commands and code, use /workspace. "
}
