package archive

import (
	"archive/tar"
	"errors"
	"io"
)

// newReader returns a tar reader that requires the end-of-archive blocks. Without
// them, an archive that is truncated at an entry boundary would read as complete.
func newReader(r io.Reader) *tar.Reader { return tar.NewReader(&tarSource{input: r}) }

// tarSource is the input of a tar.Reader. It turns io.EOF into io.ErrUnexpectedEOF,
// since a tar.Reader stops at the end-of-archive blocks, before either.
type tarSource struct {
	input io.Reader
	// bypassedBytes were read by readBypassing, and the tar.Reader has yet to discard them.
	bypassedBytes int64
}

func (s *tarSource) Read(p []byte) (int, error) {
	if s.bypassedBytes > 0 {
		n := min(int64(len(p)), s.bypassedBytes)
		s.bypassedBytes -= n
		return int(n), nil
	}
	n, err := s.input.Read(p)
	return n, rejectEOF(err)
}

// readBypassing fills p with the current entry's stored bytes. The tar.Reader
// would add zeros for the holes, in a time proportional to their size.
func (s *tarSource) readBypassing(p []byte) error {
	n, err := io.ReadFull(s.input, p)
	s.bypassedBytes += int64(n)
	return rejectEOF(err)
}

func rejectEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
