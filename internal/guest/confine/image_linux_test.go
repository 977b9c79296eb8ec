package confine

import (
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func resolveWithLinks(links map[string]string, targets ...string) (resolvedTargets []string, err error) {
	var entries []pendingEntry
	for _, target := range targets {
		var entry pendingEntry
		entry.Target = target
		entries = append(entries, entry)
	}
	resolved, err := resolveTargets(entries, func(path string) (string, error) {
		if destination, isLink := links[path]; isLink {
			return destination, nil
		}
		return "", unix.EINVAL
	})
	for _, entry := range resolved {
		resolvedTargets = append(resolvedTargets, entry.Target)
	}
	return resolvedTargets, err
}

func TestTargetsFollowOnlyTheRootsLinks(t *testing.T) {
	links := map[string]string{"/var/run": "../../../run", "/data": "/home/app/data", "/home/app/data/state": "/elsewhere", "/bin": "usr/bin"}
	targets, err := resolveWithLinks(links, "/run", "/data", "/home/app", "/data/state", "/bin/tool", "/var/run/socket")
	requireNoError(t, err)
	expected := []string{"/run", "/home/app", "/run/socket", "/home/app/data", "/usr/bin/tool", "/home/app/data/state"}
	if !slices.Equal(targets, expected) {
		t.Errorf("got %q, expected %q", targets, expected)
	}
}

func TestTargetsRejectLinksAroundReservedDirs(t *testing.T) {
	for _, link := range [][2]string{{"/data", "/"}, {"/data", ".berth/bin"}, {"/data", "/proc"}, {"/proc", "/opt"}, {"/data", "/data"}} {
		_, err := resolveWithLinks(map[string]string{link[0]: link[1]}, link[0])
		if err == nil || !strings.Contains(err.Error(), "symbolic link") {
			t.Errorf("%s -> %s: got the error %v", link[0], link[1], err)
		}
	}
}
