package hermes

import (
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/sdk"
)

//go:embed plugin/plugin.yaml plugin/__init__.py
var pluginSources embed.FS

// executableFileName is the file in the plugin's directory that names the berth program. It also marks the directory as Berth's.
const executableFileName = "executable"

// enableCommands are the arguments of the hermes commands that select the plugin.
var enableCommands = [][]string{{"plugins", "enable", "berth"}, {"config", "set", "terminal.backend", "berth"}}

// PluginInstallation describes an installed plugin.
type PluginInstallation struct {
	Directory string `json:"directory"`
	// RemainingCommands select the plugin. They are empty unless hermes is missing from the PATH.
	RemainingCommands []string `json:"remaining_commands"`
}

// InstallPlugin writes the terminal backend plugin to the Hermes home in directory, and has Hermes select it. An empty
// directory is HERMES_HOME, else ~/.hermes. executable is the berth program, and output receives what Hermes prints.
func InstallPlugin(ctx context.Context, directory, executable string, output io.Writer) (PluginInstallation, error) {
	home, err := findProfileHome(directory)
	if err != nil {
		return PluginInstallation{}, err
	}
	installation := PluginInstallation{Directory: filepath.Join(home, "plugins", "berth"), RemainingCommands: []string{}}
	if err := replacePlugin(installation.Directory, executable); err != nil {
		return installation, fmt.Errorf("write %s: %w", installation.Directory, err)
	}
	for _, args := range enableCommands {
		text := "hermes " + strings.Join(args, " ")
		command := exec.CommandContext(ctx, "hermes", args...) //nolint:gosec // the arguments are constants
		command.Env = append(os.Environ(), "HERMES_HOME="+home)
		command.Stdout = output
		command.Stderr = output
		if err := command.Run(); errors.Is(err, exec.ErrNotFound) {
			installation.RemainingCommands = append(installation.RemainingCommands, text)
		} else if err != nil {
			return installation, fmt.Errorf("the plugin is in %s, but `%s` failed: %w; Hermes keeps its current backend until "+
				"`berth hermes install` succeeds", installation.Directory, text, err)
		}
	}
	return installation, nil
}

// findProfileHome returns the home that Hermes uses when it is given directory: that of the active profile, if there is one.
func findProfileHome(directory string) (string, error) {
	if directory = cmp.Or(directory, os.Getenv("HERMES_HOME")); directory == "" {
		userHome, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("find Hermes' home: %w", err)
		}
		directory = filepath.Join(userHome, ".hermes")
	}
	home, err := config.RealPath(directory)
	if err != nil || !isDir(home) {
		return "", fmt.Errorf("%s is not a directory; install Hermes first, or name its home", directory)
	}
	content, err := readIfExists(filepath.Join(home, "active_profile"))
	if err != nil {
		return "", fmt.Errorf("read Hermes' active profile: %w", err)
	}
	name := strings.TrimSpace(string(content))
	if profileHome := filepath.Join(home, "profiles", name); name != "" && isDir(profileHome) {
		return profileHome, nil
	}
	return home, nil
}

// replacePlugin writes the plugin beside directory and then renames it, so that a failure leaves no partial plugin.
func replacePlugin(directory, executable string) error {
	if pathExists(directory) && !pathExists(filepath.Join(directory, executableFileName)) {
		return errors.New("it exists, and was not written by `berth hermes install`; move it away first")
	}
	if err := os.MkdirAll(filepath.Dir(directory), 0o700); err != nil {
		return err
	}
	// Hermes would load a staged plugin from its plugins directory, so this is one level up.
	staging, err := os.MkdirTemp(filepath.Dir(filepath.Dir(directory)), ".berth-plugin-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(staging) }()
	staged := filepath.Join(staging, "new")
	if err := copySources(staged, pluginSources, "plugin"); err != nil {
		return err
	}
	if err := copySources(filepath.Join(staged, "lib"), sdk.PythonSources, "python/src"); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(staged, executableFileName), []byte(executable), 0o600); err != nil {
		return err
	}
	if err := os.Rename(directory, filepath.Join(staging, "old")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.Rename(staged, directory)
}

func copySources(destination string, sources fs.FS, directory string) error {
	tree, err := fs.Sub(sources, directory)
	if err != nil {
		return err
	}
	return os.CopyFS(destination, tree)
}
