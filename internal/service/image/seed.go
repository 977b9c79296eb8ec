package image

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/berth/berth/internal/config"
)

const firstConfig = `# Berth's settings. "berth config show" lists them, and "berth config set" changes one.
#
# Sandboxes need a mounted engine socket, or a remote backend such as ssh or kubernetes.
# "berth config set backend local" runs commands in this container, beside Berth's own secrets.
`

const firstDotenv = `# This profile's secrets, as NAME=value. Workers get them all, and sandboxes
# only those that terminal.docker_forward_env names.
`

// seedHome writes the files of a first boot, and never changes one that is there.
func seedHome(home config.Home) error {
	err := errors.Join(
		os.MkdirAll(userHome(), 0o700), os.MkdirAll(filepath.Join(home.Root, "logs"), 0o700),
		writeNew(home.ConfigPath(), firstConfig), writeNew(home.DotenvPath(), firstDotenv),
	)
	if auth := config.Getenv("AUTH_JSON_BOOTSTRAP"); auth != "" {
		err = errors.Join(err, writeNew(filepath.Join(home.Root, "auth.json"), auth))
	}
	return err
}

// writeNew makes a private file, whole, unless the name is taken.
func writeNew(path, content string) error {
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return renameio.WriteFile(path, []byte(content), 0o600, renameio.WithTempDir(filepath.Dir(path)))
}
