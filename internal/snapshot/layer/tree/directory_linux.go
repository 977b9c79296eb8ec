package tree

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

const (
	// noFD is the descriptor of an entry that is not open.
	noFD = -1
	// blockSize is the unit of Stat_t.Blocks.
	blockSize = 512
)

// openAt opens name in dirFD for reading. It follows no link, waits for no FIFO, and leaves the access time if it may.
func openAt(dirFD int, name string, flags int) (int, error) {
	flags |= unix.O_RDONLY | unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_CLOEXEC
	fd, err := unix.Openat(dirFD, name, flags|unix.O_NOATIME, 0)
	if errors.Is(err, unix.EPERM) {
		return unix.Openat(dirFD, name, flags, 0)
	}
	return fd, err
}

func openDirAt(dirFD int, name string) (int, error) { return openAt(dirFD, name, unix.O_DIRECTORY) }

// openRoot opens the directory at path, which Berth chose, and which may be a symbolic link.
func openRoot(path string) (int, error) {
	fd, err := openDirAt(unix.AT_FDCWD, path+"/.")
	return fd, wrapPathError("open", path, err)
}

// createDirAt creates and opens the directory name in dirFD.
func createDirAt(dirFD int, name string) (int, error) {
	if err := unix.Mkdirat(dirFD, name, 0o700); err != nil {
		return noFD, err
	}
	return openDirAt(dirFD, name)
}

func closeFD(fd int) {
	if fd != noFD {
		_ = unix.Close(fd)
	}
}

func statAt(dirFD int, name string) (stat unix.Stat_t, err error) {
	err = unix.Fstatat(dirFD, name, &stat, unix.AT_SYMLINK_NOFOLLOW)
	return stat, err
}

func getType(stat *unix.Stat_t) uint32 { return stat.Mode & unix.S_IFMT }

// isWhiteout reports whether stat is of the character device 0:0, which marks a deletion in a layer.
func isWhiteout(stat *unix.Stat_t) bool { return getType(stat) == unix.S_IFCHR && stat.Rdev == 0 }

// isVanished reports whether err means that an entry was deleted, or replaced by one of another type, after it was listed.
func isVanished(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) || errors.Is(err, unix.ENXIO)
}

const bufferSize = 64 << 10

var bufferPool = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// joinErrorPath returns the end of the path of name in dir, for error messages. Whole paths would take memory
// in proportion to the square of a tree's depth, which a sandbox controls.
func joinErrorPath(dir, name string) string {
	const maxPathLength = 300
	path := dir + "/" + name
	if len(path) > maxPathLength {
		return "..." + path[len(path)-maxPathLength:]
	}
	return path
}

// wrapPathError adds the operation and path to err, unless that is nil.
func wrapPathError(operation, path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %q: %w", operation, strings.TrimPrefix(path, "./"), err)
}

// workerTokens limits the goroutines of a walk. There are more than CPUs, because some only wait for their subdirectories.
var workerTokens = make(chan struct{}, min(4*runtime.GOMAXPROCS(0), 32))

// taskGroup runs the subdirectories of one directory, concurrently while there are free workers.
type taskGroup struct {
	workers  errgroup.Group
	firstErr error
}

// startTask runs task in a worker, or else in the caller. It skips task once a task in the caller has failed.
func (g *taskGroup) startTask(task func() error) {
	if g.firstErr != nil {
		return
	}
	select {
	case workerTokens <- struct{}{}:
		g.workers.Go(func() error {
			defer func() { <-workerTokens }()
			return task()
		})
	default:
		g.runTask(task)
	}
}

// runTask runs task in the caller, unless a task there has failed. task may start further tasks.
func (g *taskGroup) runTask(task func() error) {
	if g.firstErr != nil {
		return
	}
	if err := task(); err != nil {
		g.firstErr = err
	}
}

// waitForTasks returns the error of a failed task, once all have ended.
func (g *taskGroup) waitForTasks() error {
	if err := g.workers.Wait(); g.firstErr == nil {
		return err
	}
	return g.firstErr
}

// lazy is a value that is created when it is first needed.
type lazy[T any] struct {
	create    func() (T, error)
	once      sync.Once
	value     T
	err       error
	isCreated bool
}

func (l *lazy[T]) getValue() (T, error) {
	l.once.Do(func() {
		l.value, l.err = l.create()
		l.isCreated = l.err == nil
	})
	return l.value, l.err
}

// releaseValue calls release on the value, if it was created. No call of getValue may be in progress.
func (l *lazy[T]) releaseValue(release func(T)) {
	if l.isCreated {
		release(l.value)
	}
}
