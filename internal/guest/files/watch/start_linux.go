package watch

import (
	"context"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/guest/proc"
	"github.com/berth/berth/internal/wire"
)

const (
	// tempPrefix starts the names of Berth's temporary files, which have no events.
	tempPrefix = ".berth-"
	// maxDirCount bounds the directories of one recursive watch.
	maxDirCount = 65536
	bufferSize  = 16 << 10
	watchMask   = unix.IN_CREATE | unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_DELETE | unix.IN_MOVED_FROM | unix.IN_MOVED_TO |
		unix.IN_DELETE_SELF | unix.IN_MOVE_SELF | unix.IN_ONLYDIR | unix.IN_EXCL_UNLINK
)

// inotifyReader translates the events of one inotify instance.
type inotifyReader struct {
	watcher     *Watcher
	file        *os.File
	isRecursive bool
	// dirs maps each watch descriptor to its directory, relative to the root.
	dirs map[uint32]string
	// tempCookie identifies the last rename of a temporary file, and isTempNew means that its target did not exist.
	tempCookie uint32
	isTempNew  bool
}

// Start watches the directory root, and with isRecursive all below it. The caller must hold a slot in gate.
func Start(root string, isRecursive bool, gate proc.Gate) (*Watcher, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if errors.Is(err, unix.EMFILE) {
		return nil, wire.Errorf(wire.TooLarge, "watch %s: the host's limit fs.inotify.max_user_instances is reached", root)
	}
	if err != nil {
		return nil, os.NewSyscallError("inotify_init1", err)
	}
	file := os.NewFile(uintptr(fd), "inotify")
	watcher := &Watcher{root: root, source: file, changed: make(chan struct{}, 1)}
	reader := &inotifyReader{watcher: watcher, file: file, isRecursive: isRecursive, dirs: map[uint32]string{}}
	if err := reader.addTree(".", false); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	go reader.readEvents(gate)
	return watcher, nil
}

// addTree watches dir and, if the watch is recursive, its subdirectories. With isNew it reports dir and each entry
// as created, since that may have happened before the directory was watched. A directory is reported only once it
// is watched and listed, so what a reader of that event does in it is reported once, and in order.
func (r *inotifyReader) addTree(dir string, isNew bool) error {
	var entries []os.DirEntry
	watchErr := r.addDir(dir)
	if watchErr == nil && r.isRecursive {
		entries, _ = os.ReadDir(filepath.Join(r.watcher.root, dir)) // it may have been deleted
	}
	if isNew {
		r.watcher.queueEvent(wire.EventCreate, dir)
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), tempPrefix) {
			continue
		}
		name := filepath.Join(dir, entry.Name())
		if !entry.IsDir() {
			if isNew {
				r.watcher.queueEvent(wire.EventCreate, name)
			}
			continue
		}
		// A directory that is unreadable or already deleted is skipped.
		if err := r.addTree(name, isNew); errors.Is(err, wire.TooLarge) {
			return err
		}
	}
	return watchErr
}

func (r *inotifyReader) addDir(dir string) error {
	path := filepath.Join(r.watcher.root, dir)
	if len(r.dirs) >= maxDirCount {
		return wire.Errorf(wire.TooLarge, "watch %s: a watch covers at most %d directories", r.watcher.root, maxDirCount)
	}
	mask := uint32(watchMask)
	if dir != "." {
		mask |= unix.IN_DONT_FOLLOW
	}
	err := r.withDescriptor(func(fd int) error {
		descriptor, err := unix.InotifyAddWatch(fd, path, mask)
		// A bind mount can repeat the root below itself.
		if err == nil && r.dirs[uint32(descriptor)] != "." { //nolint:gosec // a descriptor is positive
			r.dirs[uint32(descriptor)] = dir //nolint:gosec // the same
		}
		return err
	})
	if errors.Is(err, unix.ENOSPC) {
		return wire.Errorf(wire.TooLarge, "watch %s: the host's limit fs.inotify.max_user_watches is reached", path)
	}
	if err != nil {
		return &fs.PathError{Op: "watch", Path: path, Err: err}
	}
	return nil
}

// removeTree ends the watches of dir and its subdirectories.
func (r *inotifyReader) removeTree(dir string) {
	for descriptor, other := range r.dirs {
		if fstree.IsWithin(other, dir) {
			delete(r.dirs, descriptor)
			_ = r.withDescriptor(func(fd int) error { // it fails if the directory has been deleted
				_, err := unix.InotifyRmWatch(fd, descriptor)
				return err
			})
		}
	}
}

// withDescriptor keeps Close from releasing the descriptor while action runs.
func (r *inotifyReader) withDescriptor(action func(fd int) error) error {
	raw, err := r.file.SyscallConn()
	if err != nil {
		return err
	}
	if controlErr := raw.Control(func(fd uintptr) { err = action(int(fd)) }); controlErr != nil {
		return controlErr
	}
	return err
}

// readEvents runs until the watcher is closed, or its root is deleted or moved.
func (r *inotifyReader) readEvents(gate proc.Gate) {
	defer r.watcher.markEnded()
	defer func() { _ = r.file.Close() }()
	buffer := make([]byte, bufferSize)
	for {
		length, err := r.file.Read(buffer)
		if err == nil {
			err = gate.Do(context.Background(), func() error { return r.handleEvents(buffer[:length]) })
		}
		if err != nil {
			return
		}
	}
}

// handleEvents decodes a sequence of struct inotify_event. It returns fs.ErrNotExist once the root is gone.
func (r *inotifyReader) handleEvents(data []byte) error {
	for len(data) >= unix.SizeofInotifyEvent {
		dir, isWatched := r.dirs[binary.NativeEndian.Uint32(data)]
		mask := binary.NativeEndian.Uint32(data[4:])
		cookie := binary.NativeEndian.Uint32(data[8:])
		end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(data[12:])
		name := strings.TrimRight(string(data[unix.SizeofInotifyEvent:end]), "\x00")
		switch {
		case mask&unix.IN_Q_OVERFLOW != 0:
			r.watcher.queueEvent(wire.EventOverflow, ".")
			_ = r.addTree(".", false) // the lost events may have created directories
		case !isWatched:
		case dir == "." && mask&(unix.IN_DELETE_SELF|unix.IN_MOVE_SELF|unix.IN_IGNORED) != 0:
			r.watcher.queueEvent(wire.EventRemove, ".")
			return fs.ErrNotExist
		case mask&unix.IN_IGNORED != 0:
			delete(r.dirs, binary.NativeEndian.Uint32(data))
		case strings.HasPrefix(name, tempPrefix):
			if mask&unix.IN_MOVED_FROM != 0 {
				r.tempCookie = cookie
				r.isTempNew = strings.HasSuffix(name, NewFileSuffix)
			}
		case name != "": // a subdirectory's own events are also its parent's
			r.handleEntryEvent(mask, cookie, filepath.Join(dir, name))
		}
		data = data[end:]
	}
	return nil
}

func (r *inotifyReader) handleEntryEvent(mask, cookie uint32, name string) {
	isDir := mask&unix.IN_ISDIR != 0
	switch {
	case mask&unix.IN_MOVED_TO != 0 && cookie == r.tempCookie && !isDir: // Berth writes a file by renaming a temporary one
		if r.isTempNew {
			r.watcher.queueEvent(wire.EventCreate, name)
		}
		r.watcher.queueEvent(wire.EventWrite, name)
	case mask&(unix.IN_CREATE|unix.IN_MOVED_TO) != 0:
		if !isDir || !r.isRecursive {
			r.watcher.queueEvent(wire.EventCreate, name)
		} else if errors.Is(r.addTree(name, true), wire.TooLarge) {
			r.watcher.queueEvent(wire.EventOverflow, ".")
		}
	case mask&unix.IN_MOVED_FROM != 0:
		r.watcher.queueEvent(wire.EventRename, name)
		if isDir {
			r.removeTree(name)
		}
	case mask&unix.IN_MODIFY != 0:
		r.watcher.queueEvent(wire.EventWrite, name)
	case mask&unix.IN_DELETE != 0:
		r.watcher.queueEvent(wire.EventRemove, name)
	case mask&unix.IN_ATTRIB != 0:
		r.watcher.queueEvent(wire.EventChmod, name)
	}
}
