package guest

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/berth/berth/internal/wire"
)

// account is a user that commands run as.
type account struct {
	name, home string // empty if /etc/passwd has none
	uid, gid   int
	groups     []int
}

// findUser returns the user that the guest is to become.
func findUser(req wire.BootRequest) (account, error) {
	spec := req.User
	if req.UserOf != "" {
		uid, gid, err := getOwner(req.UserOf)
		if err != nil {
			return account{}, err
		}
		spec = fmt.Sprintf("%d:%d", uid, gid)
	}
	if spec == "" || os.Getuid() != 0 {
		spec = fmt.Sprintf("%d:%d", os.Getuid(), os.Getgid())
	}
	found, err := lookUpAccount(spec)
	if err != nil {
		return found, fmt.Errorf("the image's USER: %w", err)
	}
	if found.name != "" {
		entry := user.User{Username: found.name, Gid: strconv.Itoa(found.gid)}
		ids, _ := entry.GroupIds()
		for _, id := range ids {
			found.groups = append(found.groups, parseNumericID(id))
		}
	}
	return found, nil
}

// lookUpAccount resolves a name or id with an optional :group. An id needs no entry in /etc/passwd. It does not set groups.
func lookUpAccount(spec string) (found account, err error) {
	name, group, hasGroup := strings.Cut(spec, ":")
	var entry *user.User
	if uid, isID := parseID(name); isID {
		found.uid = uid
		entry, _ = user.LookupId(strconv.Itoa(uid))
	} else if entry, err = user.Lookup(name); err != nil {
		return found, fmt.Errorf("there is no user %.80q in the sandbox's /etc/passwd", name)
	}
	if entry != nil {
		found = account{name: entry.Username, home: entry.HomeDir, uid: parseNumericID(entry.Uid), gid: parseNumericID(entry.Gid)}
	}
	if !hasGroup {
		return found, nil
	}
	if gid, isID := parseID(group); isID {
		found.gid = gid
		return found, nil
	}
	groupEntry, err := user.LookupGroup(group)
	if err != nil {
		return found, fmt.Errorf("there is no group %.80q in the sandbox's /etc/group", group)
	}
	found.gid = parseNumericID(groupEntry.Gid)
	return found, nil
}

// parseID rejects -1 and its unsigned form, which set-id calls take to mean no change.
func parseID(text string) (id int, isID bool) {
	parsed, err := strconv.ParseUint(text, 10, 32)
	return int(parsed), err == nil && parsed != math.MaxUint32
}

// formatLabel returns the account's name, or else its id.
func (a account) formatLabel() string { return cmp.Or(a.name, strconv.Itoa(a.uid)) }

func parseNumericID(id string) int {
	n, _ := strconv.Atoi(id)
	return n
}

// addToPasswd adds the account to the passwd file at path, without which ssh and whoami fail.
func (a account) addToPasswd(path, home string) error {
	var separator string
	if content, _ := os.ReadFile(path); len(content) > 0 && content[len(content)-1] != '\n' {
		separator = "\n"
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(f, "%sberth:x:%d:%d::%s:/bin/sh\n", separator, a.uid, a.gid, home)
	return errors.Join(err, f.Close())
}

func (a account) buildEnv() []string {
	if a.name == "" {
		return nil
	}
	return []string{"USER=" + a.name, "LOGNAME=" + a.name}
}

// dropPrivileges gives the directories to the account, and drops root. With keepSavedRoot, withCapabilities still works.
func (a account) dropPrivileges(dirs []string, keepSavedRoot bool) error {
	if os.Getuid() != 0 {
		return nil
	}
	for _, dir := range dirs {
		if err := a.chownTree(dir); err != nil {
			return fmt.Errorf("chown %s to user %d: %w", dir, a.uid, a.explainIDError(err))
		}
	}
	if a.uid == 0 && a.gid == os.Getgid() {
		return nil
	}
	setUser := syscall.Setuid
	if keepSavedRoot {
		setUser = setUserKeepingRoot
	}
	if err := errors.Join(syscall.Setgroups(a.groups), syscall.Setgid(a.gid), setUser(a.uid)); err != nil {
		return fmt.Errorf("become user %d: %w", a.uid, a.explainIDError(err))
	}
	return nil
}

// explainIDError replaces the error with which a chown or set-id call rejects an id that the user namespace does not map.
func (a account) explainIDError(err error) error {
	if !errors.Is(err, syscall.EINVAL) {
		return err
	}
	return fmt.Errorf("the sandbox's user namespace does not map %d:%d; it usually has the ids 0 to 65535", a.uid, a.gid)
}

// chownTree changes the top directory last, so that a restart finishes an interrupted walk.
func (a account) chownTree(dir string) error {
	if uid, _, err := getOwner(dir); err != nil || uid == a.uid {
		return err
	}
	mounts := listMountsBelow(dir)
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || path == dir:
			return err
		case !slices.Contains(mounts, path):
			return os.Lchown(path, a.uid, a.gid)
		case entry.IsDir():
			return filepath.SkipDir
		}
		return nil
	})
	if err != nil {
		return err
	}
	return os.Chown(dir, a.uid, a.gid)
}

func getOwner(path string) (uid, gid int, err error) {
	var st syscall.Stat_t
	if err := syscall.Stat(path, &st); err != nil {
		return 0, 0, &fs.PathError{Op: "stat", Path: path, Err: err}
	}
	return int(st.Uid), int(st.Gid), nil
}

// chownMounts gives a user the directories mounted in /mnt, ahead of a guest that
// will start as that user and so cannot take them.
func chownMounts(ids string) error {
	uid, gid, _ := strings.Cut(ids, ":")
	entries, err := os.ReadDir("/mnt")
	for _, entry := range entries {
		if dir := filepath.Join("/mnt", entry.Name()); slices.Contains(listMountsBelow("/mnt"), dir) {
			err = errors.Join(err, account{uid: parseNumericID(uid), gid: parseNumericID(gid)}.chownTree(dir))
		}
	}
	return err
}
