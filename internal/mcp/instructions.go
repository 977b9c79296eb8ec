package mcp

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/sandbox"
)

const (
	generalInstructions = "These tools work in a persistent sandbox: its files, packages, shell state and background processes " +
		"last between calls and sessions. Relative paths start at the shell's working directory. " +
		"[masked:NAME] in a result hides the value of a secret; use $NAME in commands."
	copyWorkflow = "Your changes, committed or not, reach the user only when they run `berth diff` and `berth apply` on the host " +
		"(with --task if the sandbox has one); tell them so when you finish. " +
		"Their edits arrive at the start of a session, and with `berth sync`."
	// maxListBytes bounds a list in the instructions, which Claude Code truncates at 2 KB.
	maxListBytes = 300
)

// buildInstructions tells the model where its tools work.
func buildInstructions(o Options) string {
	paragraphs := []string{generalInstructions}
	if o.Instructions != "" {
		paragraphs = append(paragraphs, o.Instructions)
	}
	// The first tool call reports settings that cannot be loaded.
	if d, err := sandbox.PredictLayout(sandbox.Options(o.Sandbox)); err == nil {
		network := describeNetwork(d) + describeSecrets(d)
		paragraphs = append(paragraphs, "Paths: "+describePaths(d)+"\nUser: "+describeUser(d)+"\nNetwork: "+network)
	}
	return strings.Join(paragraphs, "\n\n")
}

func describePaths(d sandbox.Layout) string {
	switch {
	case d.Spec.Copy != nil && d.SharedFileSystem:
		return "Shells start in your own copy of the project " + d.Spec.Copy.Dir + ". Use relative paths, never that one. " + copyWorkflow
	case d.IsHostFileSystem():
		return "This sandbox is not isolated, and its paths are those of the user's machine."
	case d.SharedFileSystem:
		return "Paths are those of a remote host, which does not have the files of the user's machine."
	}
	text := "No project is mounted. Work in /workspace; what you write there stays in the sandbox."
	project := findProject(d)
	switch {
	case d.Spec.Copy != nil:
		text = fmt.Sprintf("/workspace is your own copy of the project at the host path %s, without the files that git ignores. ", project) +
			copyWorkflow
	case isRepositorySubdirectory(d):
		text = fmt.Sprintf("The project is mounted at its host path %s, and changes there are the user's at once. "+
			"/workspace has the same files, but git finds the repository only from the host path.", project)
	case project != "":
		text = fmt.Sprintf("The project at the host path %s is mounted at /workspace, and changes there are the user's at once. "+
			"Use /workspace in commands and code. The file tools and workdir accept either.", project)
	}
	var volumes []string
	for _, volume := range d.Spec.Volumes {
		if volume.Target != backend.Workspace {
			volumes = append(volumes, volume.Target)
		}
	}
	if len(volumes) > 0 {
		text += " Volumes: " + joinList(volumes) + "."
	}
	return text + " Other paths belong to the sandbox, not to the user's machine."
}

func describeUser(d sandbox.Layout) string {
	const nativeUser = "Commands run as the user berth, with HOME at /root. There is no sudo, so system packages cannot be installed."
	switch {
	case d.MayFallBack:
		return nativeUser + " If `id` shows root, this machine uses a container instead, and they can."
	case d.HostSystem && !d.SharedFileSystem:
		return nativeUser
	case d.IsHostFileSystem():
		return "Commands run as the user's own account."
	case d.SharedFileSystem:
		return "Commands run as the SSH account."
	case d.IgnoresImageUser:
		return "Commands run as root of the container."
	case d.Spec.HostUser:
		return "Commands run with the host user's id."
	}
	return "Commands run as the image's USER, which is root unless the image names another."
}

func describeSecrets(d sandbox.Layout) string {
	if len(d.Spec.Secrets) == 0 || d.Spec.Network == config.NetworkNone {
		return ""
	}
	return " These variables hold placeholders that work as the real keys in HTTPS request headers to their own services: " +
		joinList(slices.Sorted(maps.Keys(d.Spec.Secrets))) + "."
}

func describeNetwork(d sandbox.Layout) string {
	switch d.Spec.Network {
	case config.NetworkNone:
		return "none. Nothing outside the sandbox can be reached, so downloads fail; only the user can change that."
	case config.NetworkOpen:
		return "open. The internet can be reached."
	}
	allowed, _ := d.Spec.ListEntries()
	return "allowlist, which only the user can change. Reachable hosts: " + joinList(allowed) + "."
}

// joinList joins the items that fit in maxListBytes bytes, and counts the others.
func joinList(items []string) string {
	if len(items) == 0 {
		return "none"
	}
	count := findLargest(len(items), maxListBytes, func(count int) any { return items[:count] })
	text := strings.Join(items[:count], ", ")
	if count < len(items) {
		text += fmt.Sprintf(" and %d more", len(items)-count)
	}
	return text
}
