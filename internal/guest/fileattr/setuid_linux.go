package fileattr

import (
	"errors"
	"fmt"
	"os"
	"path"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/guest/supervisor"
)

// SetuidGuard lets root set S_ISUID only on the root mount, and drops the bit elsewhere. It is for a sandbox whose
// root is the host's: such a file in a mounted directory would make any user of the host root.
//
// A caller can change a path or a descriptor after it has been checked. So the guard makes each call itself,
// on a descriptor of its own, and continues only the calls of users who cannot own or change root's files.
type SetuidGuard struct {
	// mu admits one emulation at a time.
	mu sync.Mutex
	// emulatingThreadID is the thread that holds mu. Its calls pass through the filter too.
	emulatingThreadID atomic.Int64
}

// credentials are the attributes of a calling thread that decide its access to files.
type credentials struct {
	fsUID, fsGID int
	umask        uint32
	capabilities uint64
}

// Handle is the supervisor.Handler of SetuidSyscalls, for calls whose mode has S_ISUID.
func (g *SetuidGuard) Handle(call supervisor.Call) {
	if int64(call.ThreadID) == g.emulatingThreadID.Load() {
		call.Continue()
		return
	}
	caller, err := readCredentials(call.ThreadID)
	switch {
	case err != nil:
		call.Return(unix.EPERM)
	case caller.fsUID != 0 && caller.capabilities&(1<<unix.CAP_FOWNER) == 0: // only the blocked thread could change these
		call.Continue()
	default:
		go g.emulateCall(call, caller)
	}
}

func (g *SetuidGuard) emulateCall(call supervisor.Call, caller credentials) {
	g.mu.Lock()
	defer g.mu.Unlock()
	supervisor.RunPrivileged(func() {
		g.emulatingThreadID.Store(int64(unix.Gettid()))
		defer g.emulatingThreadID.Store(0)
		operation := decodeCall(call)
		var err error
		if operation.isOpen {
			err = emulateOpen(call, operation, caller)
		} else {
			err = emulateChmod(call, operation)
		}
		if errno, isErrno := errors.AsType[unix.Errno](err); isErrno {
			call.Return(errno)
		} else if err != nil {
			call.Return(unix.EPERM)
		}
	})
}

// emulateChmod answers call unless it returns an error.
func emulateChmod(call supervisor.Call, operation operation) error {
	fd, err := openTarget(call, operation)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	if err := applyMode(fd, operation.mode); err != nil {
		return err
	}
	call.Return(0)
	return nil
}

// emulateOpen answers call unless it returns an error.
func emulateOpen(call supervisor.Call, operation operation, caller credentials) error {
	filePath, err := call.ReadString(operation.pathAddress)
	if err != nil {
		return err
	}
	dirPath, name := path.Split(filePath)
	dir, err := openCallerPath(call, operation.dirFD, dirPath, unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(dir) }()
	// In /proc the guest can open its own memory and descriptors.
	var filesystem unix.Statfs_t
	if unix.Fstatfs(dir, &filesystem) != nil || filesystem.Type == unix.PROC_SUPER_MAGIC || operation.flags&unix.O_CREAT == 0 {
		return unix.EPERM
	}
	previousGID, _ := unix.SetfsgidRetGid(caller.fsGID)
	defer func() { _ = unix.Setfsgid(previousGID) }()
	flags := operation.flags | unix.O_NOFOLLOW | unix.O_CLOEXEC
	fd, err := unix.Openat(dir, name, flags|unix.O_EXCL, 0)
	isCreated := err == nil
	if errors.Is(err, unix.EEXIST) && flags&unix.O_EXCL == 0 {
		fd, err = unix.Openat(dir, name, flags&^unix.O_CREAT|unix.O_NONBLOCK, 0) // a FIFO must not block the guard
	}
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	if isCreated {
		if err := applyMode(fd, operation.mode&^caller.umask); err != nil {
			return err
		}
	}
	return call.ReturnDescriptor(fd, operation.flags&unix.O_CLOEXEC != 0)
}

// applyMode sets the mode of the file fd, without S_ISUID unless the file is on the root mount.
func applyMode(fd int, mode uint32) error {
	if !isOnMountOf(fd, "/") {
		mode &^= unix.S_ISUID
	}
	return unix.Chmod("/proc/self/fd/"+strconv.Itoa(fd), mode)
}

func readCredentials(threadID int) (caller credentials, err error) {
	status, err := os.ReadFile("/proc/" + strconv.Itoa(threadID) + "/status")
	if err != nil {
		return caller, err
	}
	var otherID int
	for _, field := range []struct {
		key, format string
		values      []any
	}{
		{"Umask", "%o", []any{&caller.umask}},
		{"Uid", "%d %d %d %d", []any{&otherID, &otherID, &otherID, &caller.fsUID}},
		{"Gid", "%d %d %d %d", []any{&otherID, &otherID, &otherID, &caller.fsGID}},
		{"CapEff", "%x", []any{&caller.capabilities}},
	} {
		// The kernel escapes any newline in the process's name.
		_, text, _ := strings.Cut(string(status), "\n"+field.key+":\t")
		if _, err := fmt.Sscanf(text, field.format, field.values...); err != nil {
			return caller, fmt.Errorf("parse %s of thread %d: %w", field.key, threadID, err)
		}
	}
	return caller, nil
}
