package agent

import (
	"context"
	"encoding/json"
	"maps"
	"path"
	"path/filepath"
	"slices"

	"github.com/berth/berth/internal/shellword"
)

// manifest lists what a start has copied from the host, so that the next can delete what the host has dropped.
// The agent's own files and settings in the sandbox are not in it.
type manifest struct {
	// Files are relative to the home directory.
	Files []string `json:"files"`
	// Settings holds the user's settings in each file, by its path relative to the home directory.
	Settings map[string]Table `json:"settings"`
}

func (p *Plan) locateManifest(home string) string {
	return path.Join(home, launcherDir, p.Preset.Name+".json")
}

func (p *Plan) newManifest(userFiles []string, settingsFiles []SettingsFile) manifest {
	current := manifest{Files: userFiles, Settings: map[string]Table{}}
	for _, file := range settingsFiles {
		current.Settings[file.Path] = selectKeys(file.Settings, p.Preset.settingKeys...)
	}
	return current
}

// decodeManifest returns an empty manifest if content is missing or damaged.
func decodeManifest(content []byte) (decoded manifest) {
	if json.Unmarshal(content, &decoded) != nil {
		return manifest{}
	}
	return decoded
}

// removeDroppedFiles deletes the files of previous that current lacks, and the directories that this leaves empty.
func removeDroppedFiles(ctx context.Context, sandbox Sandbox, previous, current manifest) error {
	const filesPerScript = 100
	isCurrent := map[string]bool{}
	for _, name := range current.Files {
		isCurrent[name] = true
	}
	dropped := slices.DeleteFunc(slices.Clone(previous.Files), func(name string) bool { return isCurrent[name] || !filepath.IsLocal(name) })
	for names := range slices.Chunk(dropped, filesPerScript) {
		script := `cd && for name in ` + shellword.Join(names) + `; do rm -f -- "$name" && rmdir -p -- "${name%/*}"; done; true`
		if _, err := sandbox.RunScript(ctx, script); err != nil {
			return err
		}
	}
	return nil
}

// addDeletions returns changes, for mergeSettings, with a deletion of each key that only previous has.
func addDeletions(changes, previous Table) Table {
	result := maps.Clone(changes)
	for key := range previous {
		if inner, isTable := changes[key].(Table); isTable {
			result[key] = addDeletions(inner, getTable(previous, key))
		} else if changes[key] == nil {
			result[key] = nil
		}
	}
	return result
}
