package archive

import (
	"archive/tar"
	"bytes"
	"errors"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A file with holes is stored in GNU tar's PAX sparse format 0.1, so any tar reader expands it correctly.
const (
	sparseKeyPrefix = "GNU.sparse."
	// maxExtents keeps the map below the 1 MiB that archive/tar allows an extended header.
	maxExtents = 16 << 10
	// holeSize is the granularity with which SparseWriter creates holes.
	holeSize = 4096
)

var zeroBlock [holeSize]byte

// extent is a range of a file that holds data.
type extent struct{ offset, length int64 }

// mayHaveHoles reports whether a file of size bytes has fewer than that in its blockCount blocks of 512 bytes.
func mayHaveHoles(size, blockCount int64) bool { return blockCount*512 < size }

// listExtents returns the data ranges in the first size bytes of fd, or nil if it has no holes.
// The last one ends at size, and may be empty. Small holes count as data if there are too many.
func listExtents(fd int, size int64) (extents []extent) {
	minHoleSize := int64(1)
	for offset := int64(0); offset < size; {
		start, err := unix.Seek(fd, offset, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) || start >= size {
			break
		}
		if err == nil {
			offset, err = unix.Seek(fd, start, unix.SEEK_HOLE)
		}
		if err != nil || offset <= start { // the file system does not report holes
			return nil
		}
		extents = append(extents, extent{start, min(offset, size) - start})
		for len(extents) >= maxExtents {
			minHoleSize *= 2
			extents = mergeExtents(extents, minHoleSize)
		}
	}
	if size == 0 || len(extents) == 1 && extents[0].length == size {
		return nil
	}
	return append(extents, extent{offset: size})
}

// mergeExtents joins, in place, the extents that are less than minHoleSize apart.
func mergeExtents(extents []extent, minHoleSize int64) []extent {
	merged := extents[:1]
	for _, next := range extents[1:] {
		if last := &merged[len(merged)-1]; next.offset-last.offset-last.length < minHoleSize {
			last.length = next.offset + next.length - last.offset
		} else {
			merged = append(merged, next)
		}
	}
	return merged
}

// IsSparse reports whether header is that of a file in one of GNU's sparse formats.
func IsSparse(header *tar.Header) bool {
	for key := range header.PAXRecords {
		if strings.HasPrefix(key, sparseKeyPrefix) {
			return true
		}
	}
	return header.Typeflag == tar.TypeGNUSparse
}

// parseExtents returns the data ranges of an entry in sparse format 0.1, and otherwise nil. tar.Reader has validated them.
func parseExtents(header *tar.Header) (extents []extent) {
	sparseMap := header.PAXRecords[sparseKeyPrefix+"map"]
	if sparseMap == "" || header.PAXRecords[sparseKeyPrefix+"major"]+header.PAXRecords[sparseKeyPrefix+"minor"] != "" {
		return nil
	}
	for numbers := strings.Split(sparseMap, ","); len(numbers) >= 2; numbers = numbers[2:] {
		offset, _ := strconv.ParseInt(numbers[0], 10, 64)
		length, _ := strconv.ParseInt(numbers[1], 10, 64)
		extents = append(extents, extent{offset, length})
	}
	return extents
}

// GetDataSize returns the size of an entry without its holes.
func GetDataSize(header *tar.Header) (size int64) {
	extents := parseExtents(header)
	if extents == nil {
		return header.Size
	}
	for _, e := range extents {
		size += e.length
	}
	return size
}

// SparseWriter writes a new file from its start, and leaves a hole for each block of zeros.
type SparseWriter struct {
	// FD is the descriptor of the file.
	FD     int
	offset int64
}

// Write implements io.Writer.
func (w *SparseWriter) Write(p []byte) (int, error) {
	endsInHole, err := WriteSparseAt(w.FD, p, w.offset)
	if err != nil {
		return 0, err
	}
	w.offset += int64(len(p))
	if endsInHole {
		err = unix.Ftruncate(w.FD, w.offset)
	}
	return len(p), err
}

// WriteSparseAt writes p at offset in a new file, except for its blocks of zeros. If endsInHole, the file is shorter than that range.
func WriteSparseAt(fd int, p []byte, offset int64) (endsInHole bool, err error) {
	// measureRun returns the length of the blocks from p[start] on that are all zeros, or all not.
	measureRun := func(start int, isZero bool) int {
		end := start
		for end < len(p) {
			length := min(len(p)-end, holeSize-int((offset+int64(end))%holeSize))
			if bytes.Equal(p[end:end+length], zeroBlock[:length]) != isZero {
				break
			}
			end += length
		}
		return end - start
	}
	dataEnd := 0
	for index := measureRun(0, true); index < len(p); index = dataEnd + measureRun(dataEnd, true) {
		dataEnd = index + measureRun(index, false)
		if err := writeAt(fd, p[index:dataEnd], offset+int64(index)); err != nil {
			return false, err
		}
	}
	return dataEnd < len(p), nil
}

func writeAt(fd int, data []byte, offset int64) error {
	for len(data) > 0 {
		n, err := unix.Pwrite(fd, data, offset)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil {
			return err
		}
		data = data[n:]
		offset += int64(n)
	}
	return nil
}
