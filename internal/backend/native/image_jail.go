package native

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"uuid"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/guest/inherit"
	"github.com/berth/berth/internal/wire"
)

// baseLayerName is a directory in BinDir, which is the lowest layer of an overlay root. It supplies the mount points
// and the files that the image lacks, so that they are in no layer that is saved or exported.
const baseLayerName = "base-layer"

// aptConfigPath is a configuration file that Berth adds to an image.
const aptConfigPath = "/etc/apt/apt.conf.d/00berth"

const bootIDPath = "/proc/sys/kernel/random/boot_id"

// listImageSystemEntries returns what a container has besides its image.
func listImageSystemEntries() []wire.Entry {
	shareFile := func(path, content string) wire.Entry {
		return wire.Entry{Kind: wire.SharedFile, Target: path, Source: content, Optional: true}
	}
	return append(listKernelEntries(),
		wire.Entry{Kind: wire.Tmpfs, Target: "/dev", Source: "mode=755 size=64k nr_inodes=1024"},
		shareFile("/etc/hosts", hostsFile), shareFile("/etc/hostname", hostname+"\n"), shareFile("/etc/resolv.conf", resolverFile),
		// Each start has new PIDs, and a program takes an unchanged boot id to mean that the PIDs it stored are still valid.
		wire.Entry{Kind: wire.SharedFile, Target: bootIDPath, Source: uuid.New().String() + "\n", ReadOnly: true, Optional: true})
}

// listImageFiles returns the files that are added to the root tree unless it has them.
func (p plan) listImageFiles() []wire.Entry {
	sudoers := newTextEntry(inherit.SudoersPath, inherit.FormatSudoers())
	sudoers.Mode = inherit.SudoersMode
	files := []wire.Entry{sudoers, newTextEntry(inherit.LoginProfilePath, inherit.FormatLoginProfile(backend.GuestScratch, ""))}
	if !p.mapping.HasSubordinateIDs() && p.image.HasAPT {
		// apt verifies that it has become the user _apt.
		files = append(files, newTextEntry(aptConfigPath, "APT::Sandbox::User \"root\";\n"))
	}
	return files
}

// completeImageJail adds to jail what its root tree, the first of its entries, needs.
func (p plan) completeImageJail(jail *wire.Jail) error {
	// The guest takes the first value of a name, so the image's ENV overrides these.
	defaultEnv := []string{"HOSTNAME=" + hostname, "PATH=" + strings.Join(systemPath, ":")}
	jail.Image = &wire.JailImage{
		Env:        slices.Concat(p.image.Config.Env, defaultEnv),
		SingleID:   !p.mapping.HasSubordinateIDs(),
		HasProject: p.sandbox.Spec.Project != "",
	}
	root := &jail.Entries[0]
	if root.Kind != wire.Overlay {
		for _, file := range p.listImageFiles() {
			file.Optional = true
			jail.Entries = append(jail.Entries, file)
		}
		return nil
	}
	baseDir := filepath.Join(p.sandbox.Dir, backend.BinDir, baseLayerName)
	berthDir := wire.Entry{Kind: wire.Tmpfs, Target: backend.GuestRoot}
	entries := slices.Concat([]wire.Entry{berthDir}, jail.Entries[1:], p.listImageFiles())
	if err := writeBaseLayer(baseDir, root.LowerDirs, entries); err != nil {
		return fmt.Errorf("create the mount points in %s: %w", baseDir, err)
	}
	root.LowerDirs = append([]string{baseDir}, root.LowerDirs...)
	return nil
}

// writeBaseLayer creates, below baseDir, the target of each entry that is not below an earlier one.
// It omits a target that one of layerDirs has, since that hides the base layer's.
func writeBaseLayer(baseDir string, layerDirs []string, entries []wire.Entry) error {
	if err := makePublicDirs(baseDir); err != nil {
		return err
	}
	var targets []string
	for _, entry := range entries {
		if slices.ContainsFunc(targets, func(outer string) bool { return fstree.IsWithin(entry.Target, outer) }) {
			continue
		}
		targets = append(targets, entry.Target)
		if slices.ContainsFunc(layerDirs, func(dir string) bool { return pathExists(filepath.Join(dir, entry.Target)) }) {
			continue
		}
		path := filepath.Join(baseDir, entry.Target)
		var err error
		switch {
		case entry.Kind == wire.Text:
			err = createReadOnlyFile(path, entry.Source, entry.Mode)
		case entry.Kind == wire.SharedFile || entry.Kind == wire.Bind && !isDir(entry.Source):
			err = createReadOnlyFile(path, "", entry.Mode)
		default:
			err = makePublicDirs(path)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// makePublicDirs is os.MkdirAll with mode 0755, whatever the umask is.
func makePublicDirs(path string) error {
	err := fstree.MakeDir(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makePublicDirs(filepath.Dir(path)); err != nil {
		return err
	}
	return fstree.MakeDir(path)
}

// createReadOnlyFile creates a file and its parents, unless it already has content's size. A mode of zero means 0444.
func createReadOnlyFile(path, content string, mode uint32) error {
	if info, err := os.Lstat(path); err == nil && info.Size() == int64(len(content)) {
		return nil
	}
	if err := makePublicDirs(filepath.Dir(path)); err != nil {
		return err
	}
	_ = os.Remove(path) // a killed caller may have left it empty
	if err := os.WriteFile(path, []byte(content), 0o400); err != nil {
		return err
	}
	return os.Chmod(path, fs.FileMode(cmp.Or(mode, 0o444)))
}
