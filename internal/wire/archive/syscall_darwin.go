package archive

import (
	"archive/tar"
	"errors"
)

func mkfifoat(int, string, uint32) error { return errors.ErrUnsupported }

// setOpenFileModTime is setModTime, since package unix lacks futimens.
func setOpenFileModTime(_, dirFD int, name string, header *tar.Header) error {
	return setModTime(dirFD, name, header)
}
