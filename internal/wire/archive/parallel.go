package archive

import (
	"archive/tar"
	"bufio"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// Creating a file locks its directory, so the unit of parallel work is a directory. The goroutine that reads the headers
// creates everything but the plain files of staged directories. A worker writes those, and then the directory's metadata.
// An outermost staged directory is renamed later, with several others, so that the next one need not wait for it.

const (
	maxWorkerCount = 8
	// maxQueuedDirCount bounds the descriptors of directories that wait for a worker.
	maxQueuedDirCount = 32
	// maxPendingFileCount bounds the headers that one directory retains.
	maxPendingFileCount = 1024
	// maxPendingSize bounds the content that one directory retains from a stream, and maxPendingDepth how many open directories do.
	maxPendingSize  = 256 << 10
	maxPendingDepth = 32
	// maxUnpublishedDirCount bounds the directories that wait for their rename.
	maxUnpublishedDirCount = 16
)

// pendingFile is a regular file that has not been created.
type pendingFile struct {
	header  *tar.Header
	content io.Reader
}

type workerPool struct {
	// archive has the offset of the unpacker's next read. Workers use only ReadAt. It is nil for a stream.
	archive    *io.SectionReader
	queue      chan *directory
	unfinished sync.WaitGroup
	firstErr   atomic.Pointer[error]
	// unpublishedDirs are the queued directories that have temporary names. Workers do not use it.
	unpublishedDirs []*directory
}

// UnpackParallel is Unpack on several CPUs, for an archive with random access. It ignores o.Progress.
func UnpackParallel(root *os.Root, archive io.ReaderAt, o Options) error {
	o.Progress = nil
	section := io.NewSectionReader(archive, 0, math.MaxInt64)
	return newUnpacker(root, bufio.NewReader(section), o).extractAllInParallel(section)
}

// extractAllInParallel is extractAll with workers. archive is what u reads, or nil if that is a stream.
func (u *unpacker) extractAllInParallel(archive *io.SectionReader) error {
	pool := &workerPool{archive: archive, queue: make(chan *directory, maxQueuedDirCount)}
	defer close(pool.queue)
	for range min(runtime.GOMAXPROCS(0), maxWorkerCount) {
		worker := &unpacker{Options: u.Options, root: u.root, pool: pool, buffer: make([]byte, bufferSize), tempName: TempName()}
		go worker.finishQueuedDirs()
	}
	u.pool = pool
	defer func() { u.pool = nil }()
	err := u.extractAll()
	if workerErr := pool.getError(); workerErr != nil { // which may be the cause of err
		return workerErr
	}
	return err
}

func (p *workerPool) getError() error {
	if err := p.firstErr.Load(); err != nil {
		return *err
	}
	return nil
}

func (u *unpacker) recordPoolError(name string, err error) {
	if err != nil {
		u.pool.firstErr.CompareAndSwap(nil, new(u.wrapError(name, err)))
	}
}

// deferFile adds the entry of header to its directory's pending files, or reports that the caller must extract it.
// In that case, every earlier entry that it may depend on has been extracted.
func (u *unpacker) deferFile(header *tar.Header) (isDeferred bool, err error) {
	dir := u.getInnermost(path.Dir(header.Name))
	if dir != nil && !dir.isStaged && header.Typeflag == tar.TypeDir && !u.pool.isUnpublished(header.Name) {
		return false, u.pool.getError() // enterDir flushes, unless the directory is new
	}
	if dir == nil || !dir.isStaged || header.Typeflag == tar.TypeLink || dir.pendingNames[header.Name] {
		u.flushPendingFiles()
		return false, u.pool.getError()
	}
	if !isPlainFile(header) || u.pool.archive == nil && !u.canRetain(header) {
		return false, u.pool.getError()
	}
	content, err := u.takeContent(dir, header)
	if err != nil {
		return false, u.wrapError(header.Name, err)
	}
	if dir.pendingNames == nil {
		dir.pendingNames = map[string]bool{}
	}
	dir.pendingNames[header.Name] = true
	dir.pendingFiles = append(dir.pendingFiles, pendingFile{header: header, content: content})
	u.reportProgress(1, header.Size)
	if len(dir.pendingFiles) == maxPendingFileCount || dir.pendingSize > maxPendingSize {
		u.writePendingFiles(dir)
	}
	return true, u.pool.getError()
}

// canRetain reports whether a file of a stream may wait in memory, which the stream's sender must not be able to exhaust.
func (u *unpacker) canRetain(header *tar.Header) bool {
	return header.Size <= maxPendingSize && len(header.PAXRecords) == 0 && len(u.openDirs) <= maxPendingDepth
}

// takeContent consumes the content of the current entry, which is in dir, and returns a reader of it for any goroutine.
func (u *unpacker) takeContent(dir *directory, header *tar.Header) (io.Reader, error) {
	if u.pool.archive != nil {
		offset, err := u.tar.skipContent(u.pool.archive, header.Size)
		return io.NewSectionReader(u.pool.archive, offset, header.Size), err
	}
	dir.pendingSize += header.Size + int64(len(header.Name)+len(header.Linkname))
	data := make([]byte, header.Size)
	_, err := io.ReadFull(u.tar, data)
	return bytes.NewReader(data), err
}

func (p *workerPool) isUnpublished(dirPath string) bool {
	return slices.ContainsFunc(p.unpublishedDirs, func(dir *directory) bool { return dir.path == dirPath })
}

// isPlainFile reports whether header is that of a regular file whose content is stored in one piece.
func isPlainFile(header *tar.Header) bool { return header.Typeflag == tar.TypeReg && !IsSparse(header) }

// flushPendingFiles returns once no file is pending, in an open directory or a queued one, and each queued directory has its name.
func (u *unpacker) flushPendingFiles() {
	if u.pool == nil {
		return
	}
	for _, dir := range u.openDirs {
		u.writePendingFiles(dir)
	}
	u.pool.unfinished.Wait()
	for _, dir := range u.pool.unpublishedDirs {
		u.recordPoolError(dir.path, u.finishDir(dir))
	}
	u.pool.unpublishedDirs = nil
}

func (u *unpacker) writePendingFiles(dir *directory) {
	writer := unpacker{Owners: u.Owners, buffer: u.buffer, tempName: u.tempName} // deferFile has reported the progress
	for _, file := range dir.pendingFiles {
		if u.pool.getError() != nil {
			break
		}
		name := path.Base(file.header.Name)
		err := writer.createFile(dir, name, file.header, file.content)
		if errors.Is(err, fs.ErrExist) { // the archive repeats the name, or the file system ignores case
			err = writer.replaceFile(dir, name, file.header, file.content)
		}
		u.recordPoolError(file.header.Name, rejectEOF(err))
	}
	dir.pendingFiles = nil
	dir.pendingNames = nil
	dir.pendingSize = 0
}

// queueDir passes dir, which has been taken out of openDirs, to a worker. If it returns false, the caller must finish dir.
func (u *unpacker) queueDir(dir *directory) bool {
	if !dir.isStaged {
		u.flushPendingFiles() // a rename needs its descriptor, and changes its time
		return false
	}
	if dir.tempName == "" {
		u.deferRestrictiveMode(dir)
	} else {
		u.pool.unpublishedDirs = append(u.pool.unpublishedDirs, dir)
		u.tempName = TempName()
	}
	u.pool.unfinished.Add(1)
	u.pool.queue <- dir
	if len(u.pool.unpublishedDirs) == maxUnpublishedDirCount {
		u.flushPendingFiles()
	}
	return true
}

func (u *unpacker) finishQueuedDirs() {
	for dir := range u.pool.queue {
		u.writePendingFiles(dir)
		if dir.tempName == "" {
			u.recordPoolError(dir.path, u.applyDirMetadata(dir))
			_ = unix.Close(dir.fd)
		}
		u.pool.unfinished.Done()
	}
}
