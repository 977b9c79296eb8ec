package cloud

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/berth/berth/internal/fstree"
)

// LoadRecord decodes a service's file of format 1 from the machine's directory. If there is none, it returns initial.
func LoadRecord[Record any](machine Machine, fileName string, initial Record) (record Record, err error) {
	path := filepath.Join(machine.Dir, fileName)
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return initial, nil
	}
	var header struct{ Format int }
	if err == nil && (json.Unmarshal(content, &record) != nil || json.Unmarshal(content, &header) != nil || header.Format != 1) {
		err = fmt.Errorf("%s is damaged, or needs a newer Berth", path)
	}
	return record, err
}

// SaveRecord replaces the file that LoadRecord reads.
func SaveRecord(machine Machine, fileName string, record any) error {
	content, err := json.Marshal(record)
	if err != nil {
		return fmt.Errorf("encode %s: %w", fileName, err)
	}
	if err := fstree.MakeDir(machine.Dir); err != nil {
		return err
	}
	return renameio.WriteFile(filepath.Join(machine.Dir, fileName), content, 0o600, renameio.WithTempDir(machine.Dir))
}
