// Package profile makes, lists, renames and deletes profiles. A profile has its
// own settings, secrets, sandboxes, logs and gateway.
package profile

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/filelock"
	"github.com/berth/berth/internal/service"
)

// ErrExists means that a name is taken.
var ErrExists = errors.New("already exists")

// Info describes a profile.
type Info struct {
	Name string `json:"name"`
	Dir  string `json:"dir"`
	// Active marks the profile that commands use when none is named.
	Active  bool   `json:"active"`
	Backend string `json:"backend,omitempty"`
	// Description is worker.description, and HasWorker whether worker.agent or worker.command is set.
	Description string         `json:"description,omitempty"`
	HasWorker   bool           `json:"has_worker"`
	WorkerAgent string         `json:"worker_agent,omitempty"`
	Gateway     service.Status `json:"gateway"`
	// Secrets are the names, and never the values, of what .env sets.
	Secrets []string `json:"secrets"`
	// Error says why the settings cannot be read.
	Error string `json:"error,omitempty"`
}

// FindRoot returns the default profile of a state root, which may be empty for BERTH_HOME.
// It works whatever the active profile is, so that a missing one can be put right.
func FindRoot(root string) (config.Home, error) { return config.FindHome(root, config.DefaultProfile) }

// List describes every profile of a state root, the default first.
func List(ctx context.Context, root string) ([]Info, error) {
	top, err := FindRoot(root)
	if err != nil {
		return nil, err
	}
	homes, err := top.ListProfiles()
	infos := make([]Info, len(homes))
	for i, home := range homes {
		infos[i] = Describe(ctx, home)
	}
	return infos, err
}

// Describe describes one profile. Bad settings are part of the description.
func Describe(ctx context.Context, home config.Home) Info {
	info := Info{Name: home.Profile, Dir: home.Dir(), Active: readActiveProfile(home.Root) == home.Profile, Secrets: []string{}}
	var err error
	if info.Gateway, err = service.GetStatus(ctx, home); err != nil {
		info.Error = err.Error()
	}
	c, err := config.Load(home)
	if err != nil {
		info.Error = err.Error()
		return info
	}
	info.Backend = c.Terminal.Backend
	info.Description = c.Worker.Description
	info.HasWorker = c.Worker.IsConfigured()
	info.WorkerAgent = c.Worker.Agent
	info.Secrets = append(info.Secrets, slices.Sorted(maps.Keys(c.Dotenv()))...)
	return info
}

func readActiveProfile(root string) string {
	text, _ := os.ReadFile(config.ActiveProfilePath(root))
	if name, err := config.NormalizeSlug("profile", strings.TrimSpace(string(text))); err == nil {
		return name
	}
	return config.DefaultProfile
}

// Use makes a profile the one that commands use when none is named.
func Use(home config.Home) error {
	path := config.ActiveProfilePath(home.Root)
	if home.Profile != config.DefaultProfile {
		return renameio.WriteFile(path, []byte(home.Profile+"\n"), 0o600, renameio.WithTempDir(home.Root))
	}
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Find returns a profile that exists. Unlike config.FindHome, it takes no empty name for the active one.
func Find(root, name string) (config.Home, error) {
	if _, err := config.NormalizeSlug("profile", name); err != nil {
		return config.Home{}, err
	}
	return config.FindHome(root, name)
}

// getUnusedHome returns the home that a new profile would have.
func getUnusedHome(root, name string) (config.Home, error) {
	slug, err := config.NormalizeSlug("profile", name)
	if err != nil {
		return config.Home{}, err
	}
	if slug == "none" {
		return config.Home{}, errors.New(`a profile cannot be named "none", which on the board means no assignee`)
	}
	home := config.Home{Root: root, Profile: slug}
	if _, err = os.Lstat(home.Dir()); errors.Is(err, fs.ErrNotExist) {
		return home, nil
	} else if err == nil {
		err = fmt.Errorf("profile %q %w; `berth profile list` shows them all", slug, ErrExists)
	}
	return home, err
}

// lockProfiles lets one process at a time add, rename or delete the profiles of a root.
func lockProfiles(ctx context.Context, root string) (unlock func(), err error) {
	return filelock.LockDir(ctx, filepath.Join(root, "profiles"))
}
