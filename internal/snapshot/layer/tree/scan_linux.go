package tree

import (
	"sync"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/fstree"
)

// status says what a save must do with an entry. A directory has the highest status below it.
type status uint8

const (
	// statusUnchanged entries are skipped.
	statusUnchanged status = iota
	// statusUncertain entries are compared with their saved copy.
	statusUncertain
	// statusChanged entries are copied.
	statusChanged
)

// scanner lists a live tree, and compares it with an index.
type scanner struct {
	format format
	// startTime is a reading of the file system's clock from before the scan. An entry with this ctime
	// or a later one can be changed again within the same tick, and keep its ctime.
	startTime int64
	// hasSilentWrites means that the file system may not update ctime at all for a write through a shared mapping.
	hasSilentWrites bool
	// hasReliableDirTimes means that a directory's ctime changes whenever its names do, as it may not on FUSE or NFS.
	hasReliableDirTimes bool

	usage     usageCounter
	linkMutex sync.Mutex
	// linkGroups has the names of each file that has several.
	linkGroups map[inodeKey][]*node
}

// scanTree lists the directory rootFD. savedRoot is the root of the old index, or nil.
func (s *scanner) scanTree(rootFD int, savedRoot *node) (*node, error) {
	stat, err := statAt(rootFD, ".")
	if err != nil {
		return nil, wrapPathError("stat", ".", err)
	}
	s.linkGroups = map[inodeKey][]*node{}
	root := s.newNode(".", &stat)
	return root, s.scanDir(rootFD, root, savedRoot, ".")
}

func (s *scanner) newNode(name string, stat *unix.Stat_t) *node {
	n := &node{name: name, signature: getSignature(stat), isUncertain: stat.Ctim.Nano() >= s.startTime}
	s.usage.addEntry(stat)
	if hasOtherLinks(stat) && s.format.isStored(stat) {
		s.linkMutex.Lock()
		defer s.linkMutex.Unlock()
		s.linkGroups[getInodeKey(stat)] = append(s.linkGroups[getInodeKey(stat)], n)
	}
	return n
}

// scanDir fills in dir, which is in parentFD. saved is the entry at its path in the old index, or nil.
func (s *scanner) scanDir(parentFD int, dir, saved *node, path string) error {
	fd, err := openDirAt(parentFD, dir.name)
	if isVanished(err) {
		dir.signature = signature{}
		return nil
	}
	if err != nil {
		return wrapPathError("open", path, err)
	}
	defer closeFD(fd)
	dir.isOpaque = s.format == layerFormat && dir.name != "." && isOpaqueDir(fd)
	names, err := s.listChildNames(fd, dir, saved)
	if err != nil {
		return wrapPathError("list", path, err)
	}
	dir.children = make([]*node, 0, len(names))
	var tasks taskGroup
	tasks.runTask(func() error {
		return visitEntries(fd, path, names, func(name string, stat *unix.Stat_t) {
			child := s.newNode(name, stat)
			dir.children = append(dir.children, child)
			if child.isDir() {
				tasks.startTask(func() error { return s.scanDir(fd, child, saved.findChild(name), joinErrorPath(path, name)) })
			}
		})
	})
	return tasks.waitForTasks()
}

// listChildNames returns the sorted names in dir, which is open as fd. It takes them from saved if dir is certainly unchanged.
func (s *scanner) listChildNames(fd int, dir, saved *node) ([]string, error) {
	if !s.hasReliableDirTimes || saved == nil || saved.isUncertain || saved.signature != dir.signature {
		return fstree.ReadNames(fd)
	}
	names := make([]string, len(saved.children))
	for i, child := range saved.children {
		names[i] = child.name
	}
	return names, nil
}

// compareTree sets the status of each node below root, given the root of the old index, which may be nil.
func (s *scanner) compareTree(root, saved *node) {
	s.compareNode(root, saved)
	// The names of a file are saved together, since a hard link cannot span layers. Renaming a directory changes the ctime of none.
	for _, group := range s.linkGroups {
		highest := statusUnchanged
		for _, n := range group {
			highest = max(highest, n.status)
		}
		for _, n := range group {
			n.status = highest
		}
	}
	propagateStatus(root)
}

func (s *scanner) compareNode(n, saved *node) {
	if saved != nil && (saved.isDir() != n.isDir() || n.isOpaque && !saved.isOpaque) {
		saved = nil
	}
	n.saved = saved
	switch {
	case saved == nil || saved.signature != n.signature:
		n.status = statusChanged
	case saved.isUncertain || s.hasSilentWrites && n.mode&unix.S_IFMT == unix.S_IFREG:
		n.status = statusUncertain
	case len(saved.children) != len(n.children): // an entry was deleted between the directory's stat and its listing
		n.status = statusChanged
	}
	if saved != nil && saved.isOpaque { // the saved directory still hides the base
		n.isOpaque = true
	}
	for _, child := range n.children {
		s.compareNode(child, saved.findChild(child.name))
	}
}

func propagateStatus(n *node) status {
	for _, child := range n.children {
		n.status = max(n.status, propagateStatus(child))
	}
	return n.status
}
