package hostgit

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
)

// MountedConfig is what a sandbox that mounts a repository needs of its settings.
type MountedConfig struct {
	// Config and Notices are as in SandboxConfig.
	Config  string
	Notices []string
	// HooksPath and WorkTree are core.hooksPath and core.worktree, as they are written, or "".
	HooksPath, WorkTree string
}

// sharedFileKeys are the settings that two gits must agree on if they share a working tree and objects.
var sharedFileKeys = strings.Fields(`core.ignorecase core.symlinks core.precomposeunicode core.sharedrepository
	extensions.preciousobjects extensions.relativeworktrees extensions.compatobjectformat`)

// ReadMountedConfig derives a sandbox's configuration from the settings that apply in gitDir. A sandbox may have
// created that repository, so this runs only `git config`, and returns the content of no file that a setting names.
func ReadMountedConfig(ctx context.Context, gitDir string) (MountedConfig, error) {
	settings, err := Git{Dir: gitDir, Env: []string{"GIT_DIR=" + gitDir, "GIT_WORK_TREE=" + gitDir}}.readSettings(ctx)
	if err != nil {
		return MountedConfig{}, err
	}
	settings = slices.DeleteFunc(settings, func(s setting) bool { return s.name == "hookspath" && s.value == os.DevNull }) // Stream's own
	return MountedConfig{
		Config: formatConfig(settings, slices.Concat(allowedKeys, sharedFileKeys)), Notices: listNotices(settings),
		HooksPath: findValue(settings, "core.hookspath"), WorkTree: findValue(settings, "core.worktree"),
	}, nil
}

// ReadUserConfig returns the user's settings that apply outside any repository. It works without git too.
func ReadUserConfig(ctx context.Context) SandboxConfig {
	g := Git{Dir: "/", Env: []string{"GIT_DIR=" + os.DevNull}}
	settings, _ := g.readSettings(ctx) // without them, the files are at their default paths
	return SandboxConfig{
		Config:     formatSettings(settings, allowedKeys),
		Exclude:    g.readGlobalFile(settings, "excludesfile", "ignore"),
		Attributes: g.readGlobalFile(settings, "attributesfile", "attributes"),
	}
}

// MergeConfig applies the changes from base to updated to the config file's text current. In a conflict, updated wins.
func MergeConfig(ctx context.Context, current, base, updated string) (string, error) {
	dir, err := createTempDir(map[string]string{"current": current, "base": base, "updated": updated})
	defer func() { _ = os.RemoveAll(dir) }()
	if err != nil {
		return "", fmt.Errorf("merge git settings: %w", err)
	}
	// --diff3 keeps each side of a conflict whole, so that no line moves to another section.
	merged, err := Git{Dir: dir}.Run(ctx, "merge-file", "--stdout", "--union", "--diff3", "current", "base", "updated")
	return merged + "\n", err
}
