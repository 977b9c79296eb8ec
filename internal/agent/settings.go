package agent

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"

	"github.com/berth/berth/internal/config"
	filetext "github.com/berth/berth/internal/guest/files/text"
	"github.com/berth/berth/internal/secret"
)

// credentialTableKeys name the tables in which users put keys, at any depth of an agent's settings.
var credentialTableKeys = []string{"env", "environment", "headers", "http_headers"}

// hostSettings are the user's settings of one agent on the host.
type hostSettings struct {
	profile         *config.Config
	presetName      string
	home, configDir string
	settings        Table
}

func loadHostSettings(preset *Preset, profile *config.Config) (*hostSettings, error) {
	home, err := os.UserHomeDir()
	if err != nil {
		return nil, fmt.Errorf("find the settings of %s: %w", preset.Title, err)
	}
	host := &hostSettings{
		profile: profile, presetName: preset.Name, home: home, configDir: filepath.Join(home, preset.configDir), settings: Table{},
	}
	if dir := host.lookUpVariable(preset.configVariable); dir != "" {
		host.configDir = filepath.Join(dir, preset.configSubdir)
	}
	for _, name := range preset.settingsFiles {
		settings, err := readSettings(host.locateFile(name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		mergeSettings(host.settings, settings)
	}
	return host, nil
}

// locateFile returns the path of a file in the agent's config directory.
func (h *hostSettings) locateFile(name string) string { return filepath.Join(h.configDir, name) }

// lookUpVariable finds a variable in the `env` table of the agent's settings, which Claude Code prefers,
// then in the environment, then in the profile's .env.
func (h *hostSettings) lookUpVariable(name string) string {
	if value := getString(h.settings, "env", name); value != "" {
		return value
	}
	value, _ := h.profile.Lookup(name)
	return value
}

func readSettings(path string) (Table, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return decodeSettings(path, content)
}

// decodeSettings reads TOML, or JSON that may have comments, by the extension of path.
func decodeSettings(path string, content []byte) (settings Table, err error) {
	content = bytes.TrimPrefix(content, []byte(filetext.BOM))
	switch {
	case len(bytes.TrimSpace(content)) == 0:
	case filepath.Ext(path) == ".toml":
		err = toml.Unmarshal(content, &settings)
	default:
		if content, err = hujson.Standardize(append(content, '\n')); err == nil {
			decoder := json.NewDecoder(bytes.NewReader(content))
			decoder.UseNumber()
			err = decoder.Decode(&settings)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("parse %s: %w", path, err)
	}
	if settings == nil {
		settings = Table{}
	}
	return settings, nil
}

func encodeSettings(path string, settings Table) ([]byte, error) {
	if filepath.Ext(path) == ".toml" {
		return toml.Marshal(settings)
	}
	return json.MarshalIndent(settings, "", "  ")
}

// replacement is a table that mergeSettings does not merge with the existing one.
type replacement Table

// mergeSettings merges changes into settings. Nil deletes a key.
func mergeSettings(settings, changes Table) {
	for key, value := range changes {
		switch value := value.(type) {
		case nil:
			delete(settings, key)
		case replacement:
			delete(settings, key)
			mergeSettings(settings, Table{key: Table(value)})
		case Table:
			inner := maps.Clone(getTable(settings, key))
			if inner == nil {
				inner = Table{}
			}
			mergeSettings(inner, value)
			settings[key] = inner
		default:
			settings[key] = value
		}
	}
}

// selectKeys returns a table with the given keys of settings, and without what may be a credential in their values.
func selectKeys(settings Table, keys ...string) Table {
	selected := Table{}
	for _, key := range keys {
		value := settings[key]
		_, isString := value.(string)
		if inner, isTable := value.(Table); isTable {
			value = selectKeys(inner, slices.Collect(maps.Keys(inner))...)
		}
		if value != nil && !slices.Contains(credentialTableKeys, key) && (!isString || !secret.IsSecretName(key)) {
			selected[key] = value
		}
	}
	return selected
}

// getTable returns the table at path, or nil.
func getTable(settings Table, path ...string) Table {
	for _, key := range path {
		settings, _ = settings[key].(Table)
	}
	return settings
}

// getString returns the string at path, or "".
func getString(settings Table, path ...string) string {
	text, _ := getTable(settings, path[:len(path)-1]...)[path[len(path)-1]].(string)
	return text
}
