package archive

import (
	"archive/tar"
	"bufio"
	"bytes"
	"errors"
	"io"
	"strconv"
	"strings"
	"time"
)

// entryReader is a tar.Reader that requires the end-of-archive blocks. tar.Reader takes half as long over a header as
// the system calls for a small file do. So this parses the headers that paxWriter usually writes, and from the first
// other one on, which includes an invalid one and the end, leaves the archive to a tar.Reader.
type entryReader struct {
	input  *bufio.Reader
	source tarSource
	// standard is set once it has taken over. Until then, the current entry has remainingSize bytes and paddingSize more.
	standard                   *tar.Reader
	remainingSize, paddingSize int64
}

func newEntryReader(input *bufio.Reader) *entryReader {
	return &entryReader{input: input, source: tarSource{input: input}}
}

// Next is that of tar.Reader.
func (r *entryReader) Next() (*tar.Header, error) {
	if r.standard == nil {
		if _, err := r.input.Discard(int(r.remainingSize + r.paddingSize)); err != nil {
			return nil, rejectEOF(err)
		}
		header, err := r.readSimpleHeader()
		if header != nil {
			r.remainingSize = header.Size
			r.paddingSize = getPaddingSize(header.Size)
			return header, nil
		}
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return nil, rejectEOF(err)
		}
		r.standard = tar.NewReader(&r.source)
	}
	return r.standard.Next()
}

// Read reads the current entry's content.
func (r *entryReader) Read(p []byte) (int, error) {
	if r.standard != nil {
		return r.standard.Read(p)
	}
	if r.remainingSize == 0 {
		return 0, io.EOF
	}
	n, err := r.source.Read(p[:min(int64(len(p)), r.remainingSize)])
	r.remainingSize -= int64(n)
	return n, err
}

// skipContent passes over the current entry's size bytes in archive, which is what input buffers, and returns their offset.
func (r *entryReader) skipContent(archive io.ReadSeeker, size int64) (int64, error) {
	bufferedSize := int64(r.input.Buffered())
	unbufferedSize := max(size-bufferedSize, 0)
	archiveOffset, err := archive.Seek(unbufferedSize, io.SeekCurrent)
	if err != nil {
		return 0, err
	}
	_, _ = r.input.Discard(int(size - unbufferedSize)) // they are buffered
	r.remainingSize = 0
	if r.standard != nil {
		r.source.bypassedBytes += size
	}
	return archiveOffset - unbufferedSize - bufferedSize, nil
}

func getPaddingSize(size int64) int64 { return -size & (blockSize - 1) }

// readSimpleHeader consumes nothing unless it returns a header.
func (r *entryReader) readSimpleHeader() (*tar.Header, error) {
	data, err := r.input.Peek(blockSize)
	if err != nil {
		return nil, err
	}
	header := new(tar.Header)
	if !parseBlock(data, header) {
		return nil, nil
	}
	if recordsSize := header.Size; header.Typeflag == tar.TypeXHeader && recordsSize <= bufferSize {
		if data, err = r.input.Peek(int(2*blockSize + recordsSize + getPaddingSize(recordsSize))); err != nil {
			return nil, err
		}
		if !parseBlock(data[len(data)-blockSize:], header) || !applyRecords(string(data[blockSize:][:recordsSize]), header) {
			return nil, nil
		}
	}
	switch header.Typeflag {
	case tar.TypeReg:
	case tar.TypeDir, tar.TypeSymlink, tar.TypeLink, tar.TypeFifo:
		if header.Size != 0 {
			return nil, nil
		}
	default:
		return nil, nil
	}
	_, err = r.input.Discard(len(data))
	return header, err
}

// ustarSuffix is the end of each block that paxWriter writes: the magic, and no owner names, device numbers or prefix.
var ustarSuffix = [blockSize - 257]byte{'u', 's', 't', 'a', 'r', 0, '0', '0'}

// parseBlock is the inverse of paxWriter.writeBlock, and reports whether that could have written block.
func parseBlock(block []byte, header *tar.Header) bool {
	isValid := bytes.Equal(block[257:], ustarSuffix[:]) && block[155] == ' '
	parseOctal := func(field []byte) (value int64) {
		isValid = isValid && field[len(field)-1] == 0
		for _, digit := range field[:len(field)-1] {
			isValid = isValid && digit&^7 == '0'
			value = value<<3 | int64(digit&7)
		}
		return value
	}
	parseString := func(field []byte) string {
		text, _, _ := bytes.Cut(field, []byte{0})
		return string(text)
	}
	*header = tar.Header{
		Typeflag: block[156], Name: parseString(block[0:100]), Linkname: parseString(block[157:257]),
		Mode: parseOctal(block[100:108]), Uid: int(parseOctal(block[108:116])), Gid: int(parseOctal(block[116:124])),
		Size: parseOctal(block[124:136]), ModTime: time.Unix(parseOctal(block[136:148]), 0),
	}
	checksum := parseOctal(block[148:155])
	return isValid && checksum == computeChecksum(block)
}

// applyRecords reports whether records are valid, and are all paths, a time from 1970 on, or extended attributes.
// Only the last are added to header.PAXRecords.
func applyRecords(records string, header *tar.Header) bool {
	for records != "" {
		lengthText, _, _ := strings.Cut(records, " ")
		length, err := strconv.Atoi(lengthText)
		if err != nil || length < len(lengthText)+2 || length > len(records) || records[length-1] != '\n' {
			return false
		}
		key, value, _ := strings.Cut(records[len(lengthText)+1:length-1], "=")
		records = records[length:]
		if value == "" || !applyRecord(key, value, header) {
			return false
		}
	}
	return true
}

func applyRecord(key, value string, header *tar.Header) bool {
	switch key {
	case "path":
		header.Name = strings.Clone(value)
		return !strings.Contains(value, "\x00")
	case "linkpath":
		header.Linkname = strings.Clone(value)
		return !strings.Contains(value, "\x00")
	case "mtime":
		secondsText, nanosecondsText, _ := strings.Cut(value, ".")
		seconds, secondsErr := strconv.ParseUint(secondsText, 10, 63)
		nanoseconds, nanosecondsErr := strconv.ParseUint(nanosecondsText, 10, 63)
		header.ModTime = time.Unix(int64(seconds), int64(nanoseconds)) //nolint:gosec // 63 bits
		return secondsErr == nil && nanosecondsErr == nil && len(nanosecondsText) == 9
	}
	if header.PAXRecords == nil {
		header.PAXRecords = map[string]string{}
	}
	header.PAXRecords[key] = value
	return strings.HasPrefix(key, xattrKeyPrefix) && !strings.Contains(key, "\x00")
}
