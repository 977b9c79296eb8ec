package profile

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"github.com/google/renameio/v2"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/service"
)

// Create makes a profile, whole or not at all. If source is not nil, the new
// profile starts with copies of its settings, .env and credential files.
func Create(ctx context.Context, root, name string, source *config.Home) (config.Home, error) {
	top, err := FindRoot(root)
	if err != nil {
		return top, err
	}
	unlock, err := lockProfiles(ctx, top.Root)
	if err != nil {
		return top, err
	}
	defer unlock()
	home, err := getUnusedHome(top.Root, name)
	if err != nil {
		return home, err
	}
	// The lock makes the name private, and no profile's name starts with a dot.
	tempPath := filepath.Join(filepath.Dir(home.Dir()), ".draft")
	if err := errors.Join(os.RemoveAll(tempPath), os.Mkdir(tempPath, 0o700)); err != nil {
		return home, err
	}
	defer func() { _ = os.RemoveAll(tempPath) }()
	if err := addSalt(tempPath); err != nil {
		return home, err
	}
	if source != nil {
		if err := cloneFiles(*source, tempPath); err != nil {
			return home, err
		}
	}
	if err := os.Rename(tempPath, home.Dir()); err != nil {
		return home, err
	}
	return home, service.Register(ctx, home)
}

// addSalt gives a profile's directory what config.Home.Owner reads, unless it has it.
func addSalt(dir string) error {
	path := filepath.Join(dir, config.SaltName)
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return renameio.WriteFile(path, []byte(rand.Text()), 0o600, renameio.WithTempDir(dir))
}

func cloneFiles(source config.Home, dir string) error {
	c, err := config.Load(source)
	if err != nil {
		return err
	}
	for _, name := range append(CredentialFiles(c), filepath.Base(c.ConfigPath()), filepath.Base(c.DotenvPath())) {
		content, err := os.ReadFile(filepath.Join(source.Dir(), name))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if name == filepath.Base(c.DotenvPath()) {
			content = WithoutPort(content)
		}
		path := filepath.Join(dir, name)
		if err == nil {
			err = os.MkdirAll(filepath.Dir(path), 0o700)
		}
		if err == nil {
			err = os.WriteFile(path, content, 0o600)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// WithoutPort comments out the API's port in the text of a .env file. No two
// profiles can listen on one, and a profile that names none is given its own.
func WithoutPort(dotenv []byte) []byte {
	return regexp.MustCompile(`(?m)^(\x{feff}?)([ \t]*(export[ \t]+)?API_SERVER_PORT[ \t]*[=:])`).ReplaceAll(dotenv, []byte("$1# $2"))
}

// CredentialFiles names those that lie in the profile's own directory.
func CredentialFiles(c *config.Config) (names []string) {
	for _, name := range c.Terminal.CredentialFiles {
		if filepath.IsLocal(name) && name[0] != '~' {
			names = append(names, filepath.Clean(name))
		}
	}
	return names
}
