package idmap

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// Configure sets attr so that the child starts in a new user namespace, where it has the mapping's ids once Apply has returned.
//
// The child has every capability there as an ambient one, which is how it keeps them through an execve that precedes the mapping.
// It must clear its ambient and inheritable sets before it runs an untrusted program.
// It must not use ids or create files until Apply has returned, so have it read a pipe first.
func (m Mapping) Configure(attr *syscall.SysProcAttr) {
	// Go omits the last two flags with a user namespace, so that it can write the maps before the execve.
	// Without them, the child gets a copy of this process's page tables, and each page that either then writes is copied.
	attr.Cloneflags |= unix.CLONE_NEWUSER | unix.CLONE_VFORK | unix.CLONE_VM
	attr.AmbientCaps = nil
	// Kernels before 5.8 reject the capabilities after CAP_AUDIT_READ, which have no effect in a user namespace.
	for capability := range uintptr(unix.CAP_AUDIT_READ + 1) {
		attr.AmbientCaps = append(attr.AmbientCaps, capability)
	}
}

// Apply writes the id maps of the child pid, which was started with Configure.
func (m Mapping) Apply(pid int) error {
	if m.uidProgram != "" {
		var programs errgroup.Group
		programs.Go(func() error { return runMapProgram(m.uidProgram, pid, m.UID, m.SubUID) })
		programs.Go(func() error { return runMapProgram(m.gidProgram, pid, m.GID, m.SubGID) })
		return programs.Wait()
	}
	setgroups := "deny"
	if m.needsSetgroups() && readOptionalFile("/proc/self/setgroups") == "allow\n" {
		setgroups = "allow"
	}
	for _, file := range []struct{ name, content string }{
		{"uid_map", formatMap(m.InnerUID, m.UID, m.SubUID)},
		{"setgroups", setgroups},
		{"gid_map", formatMap(m.InnerGID, m.GID, m.SubGID)},
	} {
		if err := os.WriteFile(fmt.Sprintf("/proc/%d/%s", pid, file.name), []byte(file.content), 0); err != nil {
			return err
		}
	}
	return nil
}

// needsSetgroups reports whether the child has other users, or must drop root's supplementary groups, such as disk.
// Only root may write a map that allows it.
func (m Mapping) needsSetgroups() bool {
	groups, _ := os.Getgroups()
	return m.HasSubordinateIDs() || m.UID == 0 && slices.ContainsFunc(groups, func(gid int) bool { return gid != m.GID })
}

// formatMap returns the content of uid_map or gid_map. subordinateID is 0 for a single id.
func formatMap(innerID, callerID, subordinateID int) string {
	lines := fmt.Sprintln(innerID, callerID, 1)
	if subordinateID != 0 {
		lines += fmt.Sprintln(1, subordinateID, SubordinateCount)
	}
	return lines
}

func runMapProgram(path string, pid, callerID, subordinateID int) error {
	cmd := exec.Command(path, strconv.Itoa(pid),
		"0", strconv.Itoa(callerID), "1",
		"1", strconv.Itoa(subordinateID), strconv.Itoa(SubordinateCount))
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("map subordinate ids with %s: %w: %s", path, err, bytes.TrimSpace(output))
	}
	return nil
}

// Start is Configure, cmd.Start and Apply. If it fails, no child remains.
func (m Mapping) Start(cmd *exec.Cmd) error {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	m.Configure(cmd.SysProcAttr)
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start a process in a new user namespace, which this host or container must allow: %w", err)
	}
	if err := m.Apply(cmd.Process.Pid); err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		return err
	}
	return nil
}
