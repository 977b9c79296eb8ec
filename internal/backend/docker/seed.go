package docker

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/wire"
)

// maxCachedSeed is the largest archive that is kept for the image's next sandbox.
const maxCachedSeed = 64 << 20

// Prepare implements backend.Backend. Berth's mounts hide what the image has in
// those directories, so they are given a copy of it.
func (b *Backend) Prepare(ctx context.Context, s *backend.Sandbox, guest backend.StartedGuest) (boot wire.BootRequest, err error) {
	conn := guest.Conn
	state, err := b.loadDriverState(ctx, s)
	if err != nil {
		return boot, err
	}
	if err := b.ensureFilter(ctx, s, state); err != nil {
		return boot, err
	}
	own := s.Spec.ListPersistentTargets(state.Home)
	if !state.Seeded || s.Spec.InMemory {
		dirs := slices.DeleteFunc([]string{backend.Workspace, state.Home}, s.Spec.HasMountAt)
		if s.Spec.InMemory {
			dirs = slices.DeleteFunc([]string{backend.Workspace, "/root", "/home"}, s.Spec.HasMountAt)
		}
		dirs = slices.DeleteFunc(dirs, func(dir string) bool { return slices.Contains(guest.FilledDirs, dir) })
		if err := b.seedDirectories(ctx, s, state.Image, conn, dirs); err != nil {
			return boot, fmt.Errorf("copy the image's files into the sandbox: %w", err)
		}
		state.Seeded = true
	}

	boot = wire.BootRequest{User: state.Image.Config.User, Home: state.Home, Own: own, Cwd: backend.Workspace, OtherUsers: !s.Spec.HostUser}
	if s.Spec.Project != "" {
		boot.UserOf = backend.GuestRoot + "/" + backend.RunDir // the host's user, as the engine maps it
		if state.RemoteEngine {
			boot.UserOf = backend.Workspace
		}
	} else if workdir := state.Image.Config.WorkingDir; workdir != "/" {
		boot.Cwd = cmp.Or(workdir, boot.Cwd)
	}
	if s.Spec.KeepEntrypoint {
		boot.Entrypoint = state.Image.Config.Entrypoint
	}
	return boot, s.SetDriverState(state)
}

func (b *Backend) seedDirectories(ctx context.Context, s *backend.Sandbox, img image, conn *wire.Conn, dirs []string) error {
	e, err := b.engine()
	if err != nil {
		return err
	}
	archives, err := b.extractFromImage(ctx, e, s, img, dirs, true)
	for i, archive := range archives {
		if err == nil {
			_, err = wire.Seed.Stream(ctx, conn, wire.SeedRequest{Dir: dirs[i]}, wire.IO{Stdin: archive})
		}
		_ = archive.Close()
	}
	return err
}

// findHomeDir returns the home of the image's user if that is under /home, else /root.
func (b *Backend) findHomeDir(ctx context.Context, e engine, s *backend.Sandbox, img image) (string, error) {
	user, _, _ := strings.Cut(img.Config.User, ":")
	if user == "" || user == "root" || user == "0" {
		return "/root", nil
	}
	archives, err := b.extractFromImage(ctx, e, s, img, []string{"/etc/passwd"}, false)
	if isMissingPathError(err) { // an image need not have the file
		return "/root", nil
	}
	if err != nil {
		return "", fmt.Errorf("read the image's /etc/passwd for the home directory of user %s: %w", user, err)
	}
	defer func() { _ = archives[0].Close() }()
	passwd := tar.NewReader(archives[0])
	if _, err := passwd.Next(); err != nil {
		return "", err
	}
	content, err := io.ReadAll(passwd)
	return backend.FindUserHome(string(content), user), err
}

// isMissingPathError reports whether err is from a `cp` whose source the container lacks. Only the message distinguishes that.
func isMissingPathError(err error) bool {
	// They are from Docker, from its older clients, and from Podman.
	messages := []string{"Could not find the file", "No such container:path", "could not be found on container"}
	return err != nil && slices.ContainsFunc(messages, func(message string) bool { return strings.Contains(err.Error(), message) })
}

// extractFromImage opens a tar archive of each path in the image. With areDirs, a missing one is empty.
func (b *Backend) extractFromImage(
	ctx context.Context, e engine, s *backend.Sandbox, img image, paths []string, areDirs bool,
) ([]*os.File, error) {
	dir := filepath.Join(s.Home.CacheDir(), "seeds", strings.TrimPrefix(img.ID, "sha256:"))
	cached := func(path string) string { return filepath.Join(dir, url.PathEscape(path)+".tar") }
	files := make([]*os.File, len(paths))
	var missing []string
	for i, path := range paths {
		if files[i], _ = os.Open(cached(path)); files[i] == nil {
			missing = append(missing, path)
		}
	}
	if len(missing) == 0 {
		return files, nil
	}

	// The copies are in the sandbox's directory, so they are deleted with it if this process is killed.
	temporary := func(path string) string { return filepath.Join(s.Dir, backend.BinDir, url.PathEscape(path)) }
	err := errors.Join(os.MkdirAll(dir, 0o700), fstree.MakeDir(filepath.Join(s.Dir, backend.BinDir)))
	var source string
	if err == nil {
		source, err = b.findBaseCopy(ctx, e, s, img)
	}
	if err == nil {
		err = e.withHelper(ctx, s, source, nil, func(helper string) error {
			if areDirs {
				if err := e.copyIn(ctx, s, helper, missing, nil); err != nil {
					return err
				}
			}
			var copies errgroup.Group
			for _, path := range missing {
				copies.Go(func() (err error) {
					i := slices.Index(paths, path)
					if files[i], err = os.OpenFile(temporary(path), os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600); err != nil {
						return err
					}
					return e.Run(ctx, nil, files[i], nil, "cp", helper+":"+path, "-")
				})
			}
			return copies.Wait()
		})
	}
	cacheable := err == nil && source == img.ID // a layer may have the user's files
	for _, path := range missing {
		if info, statErr := os.Stat(temporary(path)); cacheable && statErr == nil && info.Size() <= maxCachedSeed {
			_ = os.Rename(temporary(path), cached(path)) // a cache may fail
		}
		_ = os.Remove(temporary(path))
	}
	for _, file := range files {
		if err == nil {
			_, err = file.Seek(0, 0)
		}
	}
	if err != nil {
		for _, file := range files {
			_ = file.Close()
		}
		return nil, err
	}
	return files, nil
}
