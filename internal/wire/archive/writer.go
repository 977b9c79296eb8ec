package archive

import (
	"archive/tar"
	"bufio"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	blockSize = 512
	// maxRecordsSize is the largest extended header that archive/tar reads.
	maxRecordsSize = 1 << 20
	// The limits of a ustar header's fields, past which a value needs a PAX record.
	maxNameLength = 100
	maxID         = 1<<21 - 1
	maxNumber     = 1<<33 - 1
)

// paxWriter writes a PAX archive. tar.Writer cannot write holes, and
// takes as long over a header as the system calls for a small file do.
type paxWriter struct {
	// output keeps its first error, so only the last of several writes is checked.
	output *bufio.Writer
	// paddingSize is what the current entry's content lacks of a whole block.
	paddingSize int64
	records     []byte
	block       [blockSize]byte
}

// writeHeader starts an entry, whose content the caller writes to output: header.Size bytes, or if extents is not nil, those ranges.
func (w *paxWriter) writeHeader(header *tar.Header, extents []extent) error {
	w.records = w.records[:0]
	storedSize := header.Size
	if extents != nil {
		storedSize = w.addSparseRecords(header.Size, extents)
	}
	if len(header.Name) > maxNameLength {
		w.addRecord("path", header.Name)
	}
	if len(header.Linkname) > maxNameLength {
		w.addRecord("linkpath", header.Linkname)
	}
	if header.Uid > maxID || header.Gid > maxID {
		w.addRecord("uid", strconv.Itoa(header.Uid))
		w.addRecord("gid", strconv.Itoa(header.Gid))
	}
	if storedSize > maxNumber {
		w.addRecord("size", strconv.FormatInt(storedSize, 10))
	}
	if seconds := header.ModTime.Unix(); header.ModTime.Nanosecond() != 0 || seconds < 0 || seconds > maxNumber {
		w.addRecord("mtime", formatTime(header.ModTime))
	}
	if len(header.PAXRecords) > 0 {
		for _, key := range slices.Sorted(maps.Keys(header.PAXRecords)) {
			w.addRecord(key, header.PAXRecords[key])
		}
	}
	if len(w.records) > maxRecordsSize {
		return fmt.Errorf("the path and extended attributes of %.200q exceed %d bytes", header.Name, maxRecordsSize)
	}
	if len(w.records) > 0 {
		_ = w.writeBlock(&tar.Header{Typeflag: tar.TypeXHeader, Name: "PaxHeader"}, int64(len(w.records)))
		_, _ = w.output.Write(w.records)
	}
	return w.writeBlock(header, storedSize)
}

// addSparseRecords describes a file of size bytes, and returns how many are in extents. GNU tar requires this order.
func (w *paxWriter) addSparseRecords(size int64, extents []extent) (storedSize int64) {
	ranges := make([]string, len(extents))
	for i, e := range extents {
		ranges[i] = fmt.Sprintf("%d,%d", e.offset, e.length)
		storedSize += e.length
	}
	w.addRecord(sparseKeyPrefix+"size", strconv.FormatInt(size, 10))
	w.addRecord(sparseKeyPrefix+"numblocks", strconv.Itoa(len(extents)))
	w.addRecord(sparseKeyPrefix+"map", strings.Join(ranges, ","))
	return storedSize
}

// addRecord appends "LENGTH key=value\n", where LENGTH counts its own digits too.
func (w *paxWriter) addRecord(key, value string) {
	restLength := len(key) + len(value) + len(" =\n")
	length := restLength + len(strconv.Itoa(restLength+len(strconv.Itoa(restLength))))
	w.records = strconv.AppendInt(w.records, int64(length), 10)
	w.records = append(w.records, " "+key+"="+value+"\n"...)
}

func formatTime(t time.Time) string {
	seconds := t.Unix()
	nanoseconds := t.Nanosecond()
	sign := ""
	if seconds < 0 && nanoseconds > 0 {
		sign = "-"
		seconds = -seconds - 1
		nanoseconds = 1e9 - nanoseconds
	}
	return sign + strconv.FormatInt(seconds, 10) + "." + strconv.Itoa(1e9 + nanoseconds)[1:]
}

// writeBlock ends the current entry, and writes the ustar header of one with size bytes. A value that does not fit is truncated.
func (w *paxWriter) writeBlock(header *tar.Header, size int64) error {
	block := w.block[:]
	clear(block)
	_, _ = w.output.Write(block[:w.paddingSize])
	w.paddingSize = getPaddingSize(size)
	copy(block[0:100], header.Name)
	putOctal(block[100:108], header.Mode)
	putOctal(block[108:116], min(int64(header.Uid), maxID))
	putOctal(block[116:124], min(int64(header.Gid), maxID))
	putOctal(block[124:136], size)
	putOctal(block[136:148], max(header.ModTime.Unix(), 0))
	block[155] = ' '
	block[156] = header.Typeflag
	copy(block[157:257], header.Linkname)
	copy(block[257:265], "ustar\x0000")
	putOctal(block[148:155], computeChecksum(block))
	_, err := w.output.Write(block)
	return err
}

// computeChecksum returns that of a header block which is zero after its magic. The checksum's own field counts as spaces.
func computeChecksum(block []byte) int64 {
	checksum := int64(8 * ' ')
	for _, b := range block[:148] {
		checksum += int64(b)
	}
	for _, b := range block[156:265] {
		checksum += int64(b)
	}
	return checksum
}

// putOctal fills field with the last digits of value, and a NUL.
func putOctal(field []byte, value int64) {
	field[len(field)-1] = 0
	for i := len(field) - 2; i >= 0; i-- {
		field[i] = '0' + byte(value&7)
		value >>= 3
	}
}

// close ends the archive, and flushes it.
func (w *paxWriter) close() error {
	_, _ = w.output.Write(make([]byte, w.paddingSize+2*blockSize))
	return w.output.Flush()
}
