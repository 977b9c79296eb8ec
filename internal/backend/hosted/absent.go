package hosted

import (
	"errors"
	"io/fs"
	"os"

	"github.com/berth/berth/internal/backend"
)

// MarkAbsent has Find report a stopped sandbox as backend.Absent. Unlike Remove, it keeps the directories that the next Launch needs.
func (Guests) MarkAbsent(s *backend.Sandbox) error {
	if err := os.Remove(binPath(s, lockName)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
