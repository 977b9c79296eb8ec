package apply

import (
	"archive/tar"
	"errors"
	"io"
)

// tarSource is the input of containerd's tar reader. It reads into the buffers of contents, so a file's content is not copied again.
type tarSource struct {
	input    io.Reader
	contents *contentWriter
	// buffer has been filled up to endOffset, and consumed up to offset.
	buffer            []byte
	offset, endOffset int
	// hasEnded means that a read has reached the end of the input, which a tar reader does only without an end marker.
	hasEnded bool
	// bypassedBytes were consumed by queueContent or a bypassingReader, and the tar reader has yet to discard them.
	bypassedBytes int64
	// consumedBytes is the offset in the archive. What the tar reader reads from headerOffset on is copied to headerBlocks.
	consumedBytes, headerOffset int64
	headerBlocks                []byte
}

// takeBytes consumes and returns at most maxBytes, and at least one byte unless that is 0.
func (s *tarSource) takeBytes(maxBytes int64) ([]byte, error) {
	if s.offset == s.endOffset && maxBytes > 0 {
		if s.endOffset == len(s.buffer) {
			s.buffer = s.contents.swapBuffer(s.buffer)
			s.offset = 0
			s.endOffset = 0
		}
		count, err := io.ReadAtLeast(s.input, s.buffer[s.endOffset:], 1)
		if err != nil {
			s.hasEnded = s.hasEnded || errors.Is(err, io.EOF)
			return nil, err
		}
		s.endOffset += count
	}
	data := s.buffer[s.offset:][:min(maxBytes, int64(s.endOffset-s.offset))]
	s.offset += len(data)
	s.consumedBytes += int64(len(data))
	return data, nil
}

func (s *tarSource) Read(buffer []byte) (int, error) {
	if s.bypassedBytes > 0 {
		count := min(int64(len(buffer)), s.bypassedBytes)
		s.bypassedBytes -= count
		return int(count), nil
	}
	data, err := s.takeBytes(int64(len(buffer)))
	if s.consumedBytes > s.headerOffset {
		s.recordHeaderBytes(data)
	}
	return copy(buffer, data), err
}

// queueContent passes fd, the new file of the current entry header, to contents. The error may be that of an earlier file.
func (s *tarSource) queueContent(fd int, header *tar.Header) error {
	for remainingBytes := header.Size; ; {
		data, err := s.takeBytes(remainingBytes)
		if errors.Is(err, io.EOF) {
			return io.ErrUnexpectedEOF
		}
		if err != nil {
			return err
		}
		s.bypassedBytes += int64(len(data))
		offset := header.Size - remainingBytes
		remainingBytes -= int64(len(data))
		err = s.contents.queueChunk(chunk{fd: fd, header: header, data: data, offset: offset, isLast: remainingBytes == 0})
		if err != nil || remainingBytes == 0 {
			return err
		}
	}
}
