package backend

import (
	"path"
	"slices"
	"strings"
)

// FindUserHome returns the home directory of an image's USER if passwd puts that under /home, and otherwise /root.
func FindUserHome(passwd, imageUser string) string {
	const nameField, uidField, homeField = 0, 2, 5
	user, _, _ := strings.Cut(imageUser, ":")
	for line := range strings.Lines(passwd) {
		fields := strings.Split(strings.TrimSuffix(line, "\n"), ":")
		if len(fields) <= homeField || fields[nameField] != user && fields[uidField] != user {
			continue
		}
		if home := path.Clean(fields[homeField]); strings.HasPrefix(home, "/home/") && fields[uidField] != "0" {
			return home
		}
	}
	return "/root"
}

// ListPersistentTargets returns the directories that Berth provides for the user's files in a sandbox with an image.
// The persistent home is at /root, and also at the home of the image's own user.
func (s Spec) ListPersistentTargets(home string) []string {
	return slices.DeleteFunc(slices.Compact([]string{Workspace, "/root", home}), s.HasMountAt)
}
