package shell

import "os"

// newStateFile makes a file that is in no directory.
func newStateFile(dir string) (*os.File, error) {
	f, err := os.CreateTemp(dir, "state")
	if err != nil {
		return nil, err
	}
	return f, os.Remove(f.Name())
}

func (*process) isInDeletedDir(path string) bool { return !isDir(path) }
