package fstree

import (
	"errors"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

type direntBuffer [64 << 10]byte

// direntBuffers spares each goroutine of a walk from growing its stack.
var direntBuffers = sync.Pool{New: func() any { return new(direntBuffer) }}

// ReadNames returns the sorted names in the directory fd, which has not been read yet. A deleted directory is empty.
func ReadNames(fd int) (names []string, err error) {
	buffer := direntBuffers.Get().(*direntBuffer)
	defer direntBuffers.Put(buffer)
	for {
		byteCount, err := unix.ReadDirent(fd, buffer[:])
		if err != nil && !errors.Is(err, unix.ENOENT) {
			return nil, err
		}
		if byteCount <= 0 {
			slices.Sort(names)
			return slices.Compact(names), nil // a name that is deleted and created again can be listed twice
		}
		_, _, names = unix.ParseDirent(buffer[:byteCount], -1, names)
	}
}
