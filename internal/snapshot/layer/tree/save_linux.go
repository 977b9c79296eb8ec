package tree

import (
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/snapshot/layer"
)

// saveTree implements layer.OperationSave. It scans the live tree, and then visits only the directories that may contain a change.
func saveTree(request layer.SaveRequest) (result layer.SaveResult, err error) {
	liveFD, err := openRoot(request.LiveDir)
	if err != nil {
		return result, err
	}
	defer closeFD(liveFD)
	writer, err := newTreeWriter(request.TargetDir, layerFormat)
	if err != nil {
		return result, err
	}
	defer writer.closeDirs()
	writer.isSourceLive = true
	s := &saver{writer: writer}
	s.format = format(request.IsUpper)
	if err := s.readClock(liveFD); err != nil {
		return result, wrapPathError("stat", request.LiveDir, err)
	}

	identity := getDirIdentity(liveFD)
	encodedIndex, err := io.ReadAll(os.Stdin)
	if err != nil {
		return result, fmt.Errorf("read the index: %w", err)
	}
	savedRoot := decodeIndex(identity, encodedIndex)
	root, err := s.scanTree(liveFD, savedRoot)
	if err != nil {
		return result, err
	}
	s.compareTree(root, savedRoot)
	result.LiveBytes = s.usage.allocatedBytes.Load()
	result.IsIncremental = savedRoot != nil
	savedDirs := request.BaseDirs
	if result.IsIncremental {
		savedDirs = request.IndexedDirs
	}
	dir := &liveDir{node: root, path: ".", fd: liveFD}
	dir.target.create = func() (int, error) { return writer.rootFD, nil }
	dir.savedView.create = func() (view, error) { return openView(savedDirs) }
	defer dir.savedView.releaseValue(view.closeDirs)
	if err := s.saveDir(dir); err != nil {
		return result, err
	}
	result.IsChanged = dir.target.isCreated
	if result.Usage, err = measureTrees([]string{request.TargetDir}); err != nil {
		return result, err
	}
	return result, writeIndex(os.Stdout, identity, root)
}

// saver writes the changes of a live tree as a layer.
type saver struct {
	scanner
	writer *treeWriter
}

// readClock sets what the scanner must know about the timestamps of the file system of liveFD.
func (s *saver) readClock(liveFD int) error {
	const coarsestTick = 2 * time.Second
	var live, target unix.Stat_t
	var filesystem unix.Statfs_t
	if err := unix.Fstat(s.writer.rootFD, &target); err != nil { // it has just been changed
		return err
	}
	if err := unix.Fstat(liveFD, &live); err != nil {
		return err
	}
	if err := unix.Fstatfs(liveFD, &filesystem); err != nil {
		return err
	}
	s.startTime = target.Ctim.Nano()
	if live.Dev != target.Dev {
		s.startTime -= coarsestTick.Nanoseconds()
	}
	s.hasSilentWrites = filesystem.Type == unix.TMPFS_MAGIC
	switch filesystem.Type {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC:
		s.hasReliableDirTimes = true
	}
	return nil
}

// liveDir is an open directory of the live tree.
type liveDir struct {
	*node
	path string
	fd   int
	// target is the directory in the new layer, which has only those that contain a change.
	target lazy[int]
	// savedView is the directory in the chain that the new layer goes on.
	savedView lazy[view]
}

// isReplaced reports whether the directory hides what the saved chain has at its path.
func (d *liveDir) isReplaced() bool { return d.isOpaque && d.saved == nil }

func (s *saver) saveDir(dir *liveDir) error {
	var tasks taskGroup
	for _, child := range dir.children {
		if child.status != statusUnchanged && child.isDir() {
			tasks.startTask(func() error { return s.saveChildDir(dir, child) })
		} else if child.status != statusUnchanged {
			tasks.runTask(func() error {
				return wrapPathError("copy", joinErrorPath(dir.path, child.name), s.saveFile(dir, child))
			})
		}
	}
	if dir.saved != nil {
		for _, saved := range dir.saved.children {
			if dir.findChild(saved.name) == nil {
				tasks.runTask(func() error {
					return wrapPathError("copy", joinErrorPath(dir.path, saved.name), dir.saveDeletion(saved.name))
				})
			}
		}
	}
	if err := tasks.waitForTasks(); err != nil {
		return err
	}
	return wrapPathError("copy", dir.path, s.saveDirAttributes(dir))
}

// saveDirAttributes completes the directory in the new layer, unless it has no entries there and its attributes are as saved.
func (s *saver) saveDirAttributes(dir *liveDir) error {
	live, err := s.format.readAttributes(dir.fd)
	if err != nil {
		return err
	}
	if !dir.target.isCreated {
		savedView, err := dir.savedView.getValue()
		if err != nil {
			return err
		}
		if len(savedView) > 0 {
			if saved, err := layerFormat.readAttributes(savedView[0]); err != nil || saved.isEqual(&live) {
				return err
			}
		}
	}
	targetFD, err := dir.target.getValue()
	if err != nil {
		return err
	}
	return s.writer.finishDir(targetFD, &live, dir.isReplaced())
}

func (s *saver) saveChildDir(parent *liveDir, child *node) error {
	path := joinErrorPath(parent.path, child.name)
	fd, err := openDirAt(parent.fd, child.name)
	if isVanished(err) {
		child.signature = signature{}
		return wrapPathError("copy", path, parent.saveDeletion(child.name))
	}
	if err != nil {
		return wrapPathError("open", path, err)
	}
	defer closeFD(fd)
	dir := &liveDir{node: child, path: path, fd: fd}
	dir.target.create = func() (int, error) {
		parentFD, err := parent.target.getValue()
		if err != nil {
			return noFD, err
		}
		return createDirAt(parentFD, child.name)
	}
	defer dir.target.releaseValue(closeFD)
	dir.savedView.create = func() (view, error) {
		parentView, err := parent.savedView.getValue()
		if err != nil || dir.isReplaced() {
			return nil, err
		}
		childView, _, err := parentView.openChild(child.name)
		return childView, err
	}
	defer dir.savedView.releaseValue(view.closeDirs)
	return s.saveDir(dir)
}

// findSavedEntry returns what the saved chain has under name, and whether it has anything.
func (d *liveDir) findSavedEntry(name string) (entry, bool, error) {
	savedView, err := d.savedView.getValue()
	if err != nil {
		return entry{}, false, err
	}
	return savedView.findEntry(name)
}

// saveDeletion writes a whiteout for name, if the saved chain has that entry.
func (d *liveDir) saveDeletion(name string) error {
	if _, isSaved, err := d.findSavedEntry(name); !isSaved {
		return err
	}
	targetFD, err := d.target.getValue()
	if err != nil {
		return err
	}
	if err := createWhiteout(targetFD, name); err != nil {
		return fmt.Errorf("create a whiteout: %w", err)
	}
	return nil
}

// saveFile saves an entry that was not a directory when it was scanned, and updates n to describe what it saved.
func (s *saver) saveFile(dir *liveDir, n *node) error {
	live, err := s.openLiveFile(dir.fd, n)
	if isVanished(err) {
		n.signature = signature{}
		return dir.saveDeletion(n.name)
	}
	if err != nil {
		return err
	}
	defer closeFD(live.fd)
	isSignatureSaved := n.status == statusUncertain && n.saved != nil && n.saved.signature == getSignature(&live.stat)
	n.signature = getSignature(&live.stat)
	// The check for writers precedes the read, so a later writer must open the file, and then changes its ctime.
	n.isUncertain = n.ctime >= s.startTime || live.fd != noFD && live.stat.Size > 0 && live.mayHaveWriters()
	if live.fd == noFD && !s.format.isStored(&live.stat) {
		return dir.saveDeletion(n.name)
	}
	if isSignatureSaved {
		if isSaved, err := dir.isSavedAs(n.name, &live); isSaved || err != nil {
			return err
		}
	}
	targetFD, err := dir.target.getValue()
	if err != nil {
		return err
	}
	return s.writer.writeFile(targetFD, n.name, &live)
}

// openLiveFile opens what is at the name of n, even if its type has changed. If that is nothing or a directory, the error
// satisfies isVanished.
func (s *saver) openLiveFile(dirFD int, n *node) (opened file, err error) {
	const maxAttemptCount = 4
	source := entry{dirFD: dirFD, name: n.name, stat: unix.Stat_t{Mode: n.mode}}
	for attempt := range maxAttemptCount {
		if attempt > 0 || getType(&source.stat) != unix.S_IFREG { // openFile reads a regular file's attributes
			if source.stat, err = statAt(dirFD, n.name); err != nil {
				return file{}, err
			}
		}
		if getType(&source.stat) == unix.S_IFDIR {
			return file{}, unix.ENOENT
		}
		if opened, err = s.format.openFile(&source); !isVanished(err) {
			break
		}
	}
	return opened, err
}

// isSavedAs reports whether the saved chain has the attributes and content of live under name.
func (d *liveDir) isSavedAs(name string, live *file) (bool, error) {
	source, isFound, err := d.findSavedEntry(name)
	if !isFound {
		return false, err
	}
	saved, err := layerFormat.openFile(&source)
	if err != nil {
		return false, err
	}
	defer closeFD(saved.fd)
	return live.isEqual(&saved)
}
