package tree

import (
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/snapshot/layer"
)

// measureTrees implements layer.OperationMeasure.
func measureTrees(paths []string) (layer.Usage, error) {
	var counter usageCounter
	for _, path := range paths {
		if stat, err := statAt(unix.AT_FDCWD, path); err == nil {
			counter.allocatedBytes.Add(stat.Blocks * blockSize)
		}
		if err := counter.measureDir(unix.AT_FDCWD, path, path); err != nil {
			return layer.Usage{}, err
		}
	}
	return layer.Usage{
		EntryCount: counter.entryCount.Load(), ContentBytes: counter.contentBytes.Load(), AllocatedBytes: counter.allocatedBytes.Load(),
	}, nil
}

// usageCounter is a layer.Usage that several goroutines add to.
type usageCounter struct {
	entryCount, contentBytes, allocatedBytes atomic.Int64
	// linkedInodes has the inodeKey of each counted file that has several links.
	linkedInodes sync.Map
}

func (c *usageCounter) addEntry(stat *unix.Stat_t) {
	c.entryCount.Add(1)
	if getType(stat) == unix.S_IFREG {
		c.contentBytes.Add(stat.Size)
	}
	if hasOtherLinks(stat) {
		if _, isCounted := c.linkedInodes.LoadOrStore(getInodeKey(stat), nil); isCounted {
			return
		}
	}
	c.allocatedBytes.Add(stat.Blocks * blockSize)
}

func hasOtherLinks(stat *unix.Stat_t) bool { return stat.Nlink > 1 && getType(stat) != unix.S_IFDIR }

func (c *usageCounter) measureDir(parentFD int, name, path string) error {
	fd, err := openDirAt(parentFD, name)
	if isVanished(err) {
		return nil
	}
	if err != nil {
		return wrapPathError("open", path, err)
	}
	defer closeFD(fd)
	names, err := fstree.ReadNames(fd)
	if err != nil {
		return wrapPathError("list", path, err)
	}
	var tasks taskGroup
	tasks.runTask(func() error {
		return visitEntries(fd, path, names, func(name string, stat *unix.Stat_t) {
			c.addEntry(stat)
			if getType(stat) == unix.S_IFDIR {
				tasks.startTask(func() error { return c.measureDir(fd, name, joinErrorPath(path, name)) })
			}
		})
	})
	return tasks.waitForTasks()
}

// visitEntries calls visit, in order, for each of names that exists in the directory fd. stat is valid during the call.
func visitEntries(fd int, path string, names []string, visit func(name string, stat *unix.Stat_t)) (err error) {
	var stat unix.Stat_t
	for _, name := range names {
		if stat, err = statAt(fd, name); err == nil {
			visit(name, &stat)
		} else if !isVanished(err) {
			return wrapPathError("stat", joinErrorPath(path, name), err)
		}
	}
	return nil
}
