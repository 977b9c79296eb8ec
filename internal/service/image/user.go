package image

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/google/renameio/v2"
	"golang.org/x/term"

	"github.com/berth/berth/internal/config"
)

const (
	userName  = "berth"
	defaultID = 10000
)

// user is who everything in the container runs as.
type user struct{ uid, gid int }

// getConfiguredUser reads BERTH_UID and BERTH_GID.
func getConfiguredUser() (u user, err error) {
	read := func(name string) int {
		text := strings.TrimSpace(cmp.Or(config.Getenv(name), os.Getenv("P"+name), strconv.Itoa(defaultID)))
		id, parseErr := strconv.ParseUint(text, 10, 31)
		if parseErr != nil {
			err = fmt.Errorf("BERTH_%s is %.40q, and must be a number such as `id -u` or `id -g` prints", name, text)
		}
		return int(id)
	}
	u = user{read("UID"), read("GID")}
	return u, err
}

// bootedUser is the user that the container was booted with, which under `--user`
// no variable names. It is read from a file's owner, which that user cannot forge.
func bootedUser() (user, error) {
	if info, err := os.Lstat(bootedPath); err == nil && isBooted() {
		if uid, gid := getOwner(info); uid != 0 {
			return user{uid, gid}, nil
		}
	}
	return getConfiguredUser()
}

// dropPrivileges gives up root for good.
func (u user) dropPrivileges() error {
	// A program may open its terminal or its output again, by name.
	for _, f := range []*os.File{os.Stdin, os.Stdout, os.Stderr} {
		if info, err := f.Stat(); err == nil && (info.Mode()&fs.ModeNamedPipe != 0 || term.IsTerminal(int(f.Fd()))) {
			_ = f.Chown(u.uid, -1)
		}
	}
	err := syscall.Setgroups(u.listGroups())
	if err == nil {
		err = syscall.Setgid(u.gid)
	}
	if err == nil {
		err = syscall.Setuid(u.uid)
	}
	if err != nil {
		return fmt.Errorf("cannot change from root to user %d, which takes the SETUID and SETGID capabilities: %w", u.uid, err)
	}
	return errors.Join(os.Setenv("HOME", userHome()), os.Setenv("USER", userName), os.Setenv("LOGNAME", userName))
}

// listGroups are those of `--group-add`, and that of a mounted engine socket.
func (u user) listGroups() []int {
	groups, _ := os.Getgroups()
	// Engines give root the groups of the image's /etc/group too, which on Debian is only this one.
	groups = append(slices.DeleteFunc(groups, func(gid int) bool { return gid == 0 }), u.gid)
	socket := strings.TrimPrefix(cmp.Or(os.Getenv("DOCKER_HOST"), "/var/run/docker.sock"), "unix://")
	if info, err := os.Stat(socket); err == nil && info.Mode()&fs.ModeSocket != 0 && info.Mode()&0o022 == 0o020 {
		_, gid := getOwner(info)
		groups = append(groups, gid)
	}
	slices.Sort(groups)
	return slices.Compact(groups)
}

// writeAccountEntries gives the user's name its ids, since ssh and git look them up.
func (u user) writeAccountEntries() error {
	uid := strconv.Itoa(u.uid)
	gid := strconv.Itoa(u.gid)
	return errors.Join(setAccount("/etc/passwd", uid, gid), setAccount("/etc/group", gid))
}

func setAccount(path string, ids ...string) error {
	text, err := os.ReadFile(path)
	if changed := withIDs(string(text), ids...); err == nil && changed != string(text) {
		return renameio.WriteFile(path, []byte(changed), 0o644, renameio.WithTempDir("/etc"))
	}
	return err
}

// withIDs replaces the ids in the user's line of /etc/passwd or /etc/group.
func withIDs(table string, ids ...string) string {
	lines := strings.Split(table, "\n")
	for i, line := range lines {
		if fields := strings.Split(line, ":"); fields[0] == userName && len(fields) > 2+len(ids) {
			copy(fields[2:], ids)
			lines[i] = strings.Join(fields, ":")
		}
	}
	return strings.Join(lines, "\n")
}
