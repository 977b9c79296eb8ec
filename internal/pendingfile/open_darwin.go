package pendingfile

import "errors"

func openUnnamedFile(string) (fd int, err error) { return -1, errors.ErrUnsupported }
