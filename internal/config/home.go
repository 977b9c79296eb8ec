package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// DefaultProfile lives in the state root itself.
const DefaultProfile = "default"

// Home is one profile in one state root.
type Home struct {
	// Root is BERTH_HOME, absolute and without symbolic links.
	Root    string
	Profile string
}

// Getenv reads BERTH_name, else HERMES_name.
func Getenv(name string) string {
	return cmp.Or(os.Getenv("BERTH_"+name), os.Getenv("HERMES_"+name))
}

// FindHome fills in an empty root or profile from the environment and the
// root's active profile. A named profile must exist.
func FindHome(root, profile string) (Home, error) {
	root = cmp.Or(root, os.Getenv("BERTH_HOME"), "~/.berth")
	if strings.HasPrefix(root, "~") {
		if _, err := os.UserHomeDir(); err != nil {
			return Home{}, fmt.Errorf("set BERTH_HOME, since %w", err)
		}
	}
	root, err := RealPath(expandHome(root))
	if err != nil {
		return Home{}, fmt.Errorf("BERTH_HOME: %w", err)
	}
	if profile = cmp.Or(profile, Getenv("PROFILE")); profile == "" {
		active, err := os.ReadFile(ActiveProfilePath(root))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return Home{}, err
		}
		profile = cmp.Or(strings.TrimSpace(string(active)), DefaultProfile)
	}
	h := Home{Root: root}
	if h.Profile, err = NormalizeSlug("profile", profile); err != nil || h.Profile == DefaultProfile {
		return h, err
	}
	if _, err := os.Stat(h.Dir()); errors.Is(err, fs.ErrNotExist) {
		return h, fmt.Errorf("there is no profile %q; create it with `berth profile create %s`", h.Profile, h.Profile)
	}
	return h, nil
}

// ActiveProfilePath is the file that names the profile to use by default.
func ActiveProfilePath(root string) string { return filepath.Join(root, "active_profile") }

// NormalizeSlug normalises the name of a profile or the like.
func NormalizeSlug(description, name string) (string, error) {
	slug := strings.ToLower(strings.TrimSpace(name))
	if slug == "" || len(slug) > 64 || strings.ContainsAny(slug[:1], "-_") || strings.Trim(slug, "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
		return "", fmt.Errorf("%s name %.80q must be 1 to 64 letters, digits, dashes and underscores, and start with a letter or digit",
			description, name)
	}
	return slug, nil
}

// ListProfiles lists every profile of the root, the default first.
func (h Home) ListProfiles() ([]Home, error) {
	entries, err := os.ReadDir(filepath.Join(h.Root, "profiles"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	homes := []Home{{h.Root, DefaultProfile}}
	for _, entry := range entries {
		if slug, _ := NormalizeSlug("profile", entry.Name()); slug == entry.Name() && slug != DefaultProfile && !entry.Type().IsRegular() {
			homes = append(homes, Home{h.Root, slug})
		}
	}
	return homes, nil
}

// Dir holds the profile's config.yaml and .env.
func (h Home) Dir() string {
	if h.Profile == DefaultProfile {
		return h.Root
	}
	return filepath.Join(h.Root, "profiles", h.Profile)
}

// ConfigPath is the profile's config.yaml.
func (h Home) ConfigPath() string { return filepath.Join(h.Dir(), "config.yaml") }

// DotenvPath is the profile's .env.
func (h Home) DotenvPath() string { return filepath.Join(h.Dir(), ".env") }

// CacheDir holds what Berth can make again.
func (h Home) CacheDir() string { return filepath.Join(h.Root, "cache") }

// HostPath makes a configured path absolute. It may start with ~, and a
// relative one starts at the profile's directory.
func (h Home) HostPath(path string) string {
	if path = expandHome(path); filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(h.Dir(), path)
}

func expandHome(path string) string {
	if home, err := os.UserHomeDir(); err == nil && (path == "~" || strings.HasPrefix(path, "~/")) {
		return home + path[1:]
	}
	return path
}

// RealPath makes a path absolute, and resolves links in the part that exists.
func RealPath(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	resolved, err := filepath.EvalSymlinks(path)
	if errors.Is(err, fs.ErrNotExist) {
		resolved, err = RealPath(filepath.Dir(path))
		resolved = filepath.Join(resolved, filepath.Base(path))
	}
	return resolved, err
}

// fileStamp tells one version of a file from another. Each call takes two, so it avoids os.Stat's allocations.
type fileStamp struct {
	path           string
	size, modified int64
	inode          uint64
}

func readFileStamp(path string) fileStamp {
	var st unix.Stat_t
	if unix.Stat(path, &st) != nil {
		return fileStamp{path: path}
	}
	return fileStamp{path, st.Size, st.Mtim.Nano(), st.Ino}
}

func (s fileStamp) isStale() bool { return s != readFileStamp(s.path) }
