package idmap

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// rootSubordinateID is the host id of id 1 when root is the caller. It is in a range that neither useradd nor systemd allocates.
// Root's entry in /etc/subuid is ignored: installing LXD or Incus adds one, which would change the owners of existing files.
const rootSubordinateID = 0x7be0_0001

// DetectMapping returns the mapping with the most ids that the caller can set up. It reads a few small files, once in a process.
func DetectMapping() Mapping { return detectOnce() }

var detectOnce = sync.OnceValue(func() Mapping {
	host := hostInfo{uidMap: readOptionalFile("/proc/self/uid_map"), gidMap: readOptionalFile("/proc/self/gid_map")}
	mapping := NewSingleMapping()
	if mapping.UID == 0 {
		host.canSetIDs = hasSetIDCapabilities()
		return host.addRootIDs(mapping)
	}
	host.subUIDs = readOptionalFile("/etc/subuid")
	host.subGIDs = readOptionalFile("/etc/subgid")
	host.findProgram = findPrivilegedProgram
	host.account = user.User{Username: strconv.Itoa(mapping.UID), Gid: strconv.Itoa(mapping.GID)}
	if account, err := user.Current(); err == nil {
		host.account = *account
	}
	return host.addUserIDs(mapping)
})

// hostInfo is what detection reads from the host.
type hostInfo struct {
	// uidMap and gidMap are the id maps of the caller's own user namespace.
	uidMap, gidMap string
	// subUIDs and subGIDs are the contents of /etc/subuid and /etc/subgid.
	subUIDs, subGIDs string
	account          user.User
	canSetIDs        bool
	findProgram      func(name string) (path string, err error)
}

// addRootIDs adds subordinate ids to the single-id mapping of root.
func (h hostInfo) addRootIDs(mapping Mapping) Mapping {
	if !h.canSetIDs {
		mapping.Advice = "this process lacks CAP_SETUID or CAP_SETGID; give it both"
		return mapping
	}
	// A rootless container has only the low ids.
	for _, firstID := range []int{rootSubordinateID, 1} {
		if isRangeMapped(h.uidMap, firstID) && isRangeMapped(h.gidMap, firstID) {
			mapping.SubUID = firstID
			mapping.SubGID = firstID
			return mapping
		}
	}
	mapping.Advice = "the user namespace that Berth runs in does not map ids 1 to 65535; start it with 65536 ids"
	return mapping
}

// addUserIDs adds subordinate ids to the single-id mapping of an unprivileged user.
func (h hostInfo) addUserIDs(single Mapping) Mapping {
	mapping := single
	mapping.SubUID = findRange(h.subUIDs, h.account.Username, single.UID)
	mapping.SubGID = findRange(h.subGIDs, h.account.Username, single.UID)
	var err error
	mapping.uidProgram, err = h.findProgram("newuidmap")
	if err == nil {
		mapping.gidProgram, err = h.findProgram("newgidmap")
	}
	switch {
	case mapping.SubUID == 0 || mapping.SubGID == 0:
		firstID := max(findUnusedID(h.subUIDs), findUnusedID(h.subGIDs))
		ids := fmt.Sprintf("%d-%d", firstID, firstID+SubordinateCount)
		single.Advice = fmt.Sprintf("/etc/subuid and /etc/subgid have no range of %d ids for %s; "+
			"run `sudo usermod --add-subuids %s --add-subgids %[3]s %[2]s`", SubordinateCount, h.account.Username, ids)
		if err != nil {
			single.Advice += "; also, " + err.Error()
		}
	case err != nil:
		single.Advice = err.Error()
	case !isRangeMapped(h.uidMap, mapping.SubUID) || !isRangeMapped(h.gidMap, mapping.SubGID):
		single.Advice = "the user namespace that Berth runs in does not map the ids in /etc/subuid and /etc/subgid; choose ids that it maps"
	case h.account.Gid != strconv.Itoa(single.GID):
		single.Advice = fmt.Sprintf("newuidmap requires the login group %s, and this process has group %d; run Berth without newgrp or sg",
			h.account.Gid, single.GID)
	default:
		return mapping
	}
	return single
}

// idRange is a line of /etc/subuid or /etc/subgid.
type idRange struct {
	owner          string
	firstID, count int
}

// parseRanges returns the valid lines of /etc/subuid or /etc/subgid.
func parseRanges(content string) (ranges []idRange) {
	for line := range strings.Lines(content) {
		fields := strings.Split(strings.TrimSpace(line), ":")
		if len(fields) != 3 {
			continue
		}
		firstID, firstErr := strconv.Atoi(fields[1])
		count, countErr := strconv.Atoi(fields[2])
		if firstErr == nil && countErr == nil && firstID > 0 {
			ranges = append(ranges, idRange{owner: fields[0], firstID: firstID, count: count})
		}
	}
	return ranges
}

// findRange returns the first id of the first range of userName or uid that is large enough, or 0.
func findRange(content, userName string, uid int) int {
	for _, entry := range parseRanges(content) {
		if (entry.owner == userName || entry.owner == strconv.Itoa(uid)) && entry.count >= SubordinateCount {
			return entry.firstID
		}
	}
	return 0
}

// findUnusedID returns an id above every range in content.
func findUnusedID(content string) int {
	unusedID := 100000
	for _, entry := range parseRanges(content) {
		unusedID = max(unusedID, entry.firstID+entry.count)
	}
	return unusedID
}

// isRangeMapped reports whether one extent of idMap, in the format of /proc/PID/uid_map, has SubordinateCount ids from firstID.
func isRangeMapped(idMap string, firstID int) bool {
	for line := range strings.Lines(idMap) {
		var innerID, outerID, count int
		_, err := fmt.Sscan(line, &innerID, &outerID, &count)
		if err == nil && innerID <= firstID && firstID+SubordinateCount <= innerID+count {
			return true
		}
	}
	return false
}

// findPrivilegedProgram returns the path of newuidmap or newgidmap, if executing it grants its privileges.
func findPrivilegedProgram(name string) (string, error) {
	// The mapping must not depend on PATH, which differs between a shell and a service.
	path, err := exec.LookPath("/usr/bin/" + name)
	if err != nil {
		path, err = exec.LookPath(name)
	}
	if err != nil {
		return "", fmt.Errorf("%s is not installed; install the package uidmap (Debian, Ubuntu) or shadow-utils", name)
	}
	info, err := os.Stat(path)
	if err != nil {
		return "", fmt.Errorf("check %s: %w", name, err)
	}
	if info.Mode()&fs.ModeSetuid == 0 {
		if _, err := unix.Getxattr(path, "security.capability", nil); err != nil {
			return "", fmt.Errorf("%s has neither the set-user-ID bit nor file capabilities; reinstall its package", path)
		}
	}
	var filesystem unix.Statfs_t
	if err := unix.Statfs(path, &filesystem); err == nil && filesystem.Flags&unix.ST_NOSUID != 0 {
		return "", fmt.Errorf("%s is on a nosuid mount; remount it with suid", path)
	}
	if noNewPrivs, _ := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0); noNewPrivs == 1 {
		return "", fmt.Errorf("%s cannot gain privileges under no_new_privs; run Berth without NoNewPrivileges", path)
	}
	return path, nil
}

func hasSetIDCapabilities() bool {
	const required = 1<<unix.CAP_SETUID | 1<<unix.CAP_SETGID
	var data [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &data[0])
	return err == nil && data[0].Effective&required == required
}

// readOptionalFile returns the content of path, or "" if it cannot be read.
func readOptionalFile(path string) string {
	content, _ := os.ReadFile(path)
	return string(content)
}
