package code

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/berth/berth/internal/guest/rename"
	"github.com/berth/berth/internal/wire"
)

const (
	definitionFormat = 1
	definitionSuffix = ".json"
)

// definition is the part of a context that outlasts a stop, and that snapshots and forks have.
type definition struct {
	Format int `json:"format"`
	wire.CodeContextSpec
	Created time.Time `json:"created"`
	// HasState means that code has run, and that no caller has been told of the loss of its variables.
	HasState bool `json:"has_state,omitempty"`
}

func (m *Manager) getDefinitionPath(name string) string {
	return filepath.Join(m.Dir, name+definitionSuffix)
}

// loadDefinitions skips a file that is damaged or has another format.
func (m *Manager) loadDefinitions() (definitions []definition) {
	_ = m.Shells.Gate.Do(context.Background(), func() error {
		entries, err := os.ReadDir(m.Dir)
		for _, entry := range entries {
			var stored definition
			data, _ := os.ReadFile(filepath.Join(m.Dir, entry.Name()))
			if json.Unmarshal(data, &stored) == nil && stored.Format == definitionFormat && entry.Name() == stored.Name+definitionSuffix {
				definitions = append(definitions, stored)
			}
		}
		return err
	})
	return definitions
}

// saveDefinition ignores a failure, so that code runs on a full disk. The context then lasts as long as the guest.
func (m *Manager) saveDefinition(stored definition) {
	_ = m.Shells.Gate.Do(context.Background(), func() error {
		data, err := json.Marshal(stored)
		if err != nil {
			return err
		}
		if err := os.MkdirAll(m.Dir, 0o700); err != nil {
			return err
		}
		return rename.WriteFile(m.getDefinitionPath(stored.Name), data)
	})
}

func (m *Manager) deleteDefinition(name string) error {
	err := m.Shells.Gate.Do(context.Background(), func() error { return os.Remove(m.getDefinitionPath(name)) })
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
