package docker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backoff"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/fstree"
)

// A helper is named for its sandbox. One that removes itself may outlast the sandbox's lock, so it has a suffix of its own.
const (
	helperSuffix             = "-helper"
	selfRemovingHelperSuffix = "-extractor"
)

// isRemovingItself reports whether c is a helper that has been started with --rm.
func (c container) isRemovingItself() bool {
	return c.Config.Labels[labelHelper] != "" && c.HostConfig.AutoRemove && !c.hasNeverRun()
}

// withHelper passes fn a container of the image that is not started. Its name is
// fixed, so the next holder of the sandbox's lock removes a stale one.
// With --rm in args, fn must start it, and may return while it exits. After an error, the caller must remove the sandbox.
func (e engine) withHelper(ctx context.Context, s *backend.Sandbox, image string, args []string, fn func(id string) error, command ...string) error {
	name := s.Name + helperSuffix
	removesItself := slices.Contains(args, "--rm")
	if removesItself {
		name = s.Name + selfRemovingHelperSuffix
	}
	remove := func(nameOrID string) error {
		return e.runCommand(context.WithoutCancel(ctx), append(e.buildRemoveArgs(), nameOrID)...)
	}
	if !slices.Contains(args, "--network") {
		args = append([]string{"--network", "none"}, args...)
	}
	create := slices.Concat([]string{"create", "--name", name, "--pull", "never", "--entrypoint", backend.GuestPath},
		buildLabelArgs(s), []string{"--label", labelHelper + "=1"}, args, []string{image}, command)
	out, err := e.Output(ctx, operationTimeout, create...)
	if err != nil && ctx.Err() == nil {
		// A killed process's engine call may still be making or removing its own.
		const minRetries, maxRetries = 3, 4
		retry := backoff.Policy{Initial: 20 * time.Millisecond, Max: time.Second, Factor: 4}
		for attempt := range retry.Attempts(ctx) {
			_ = remove(name)
			out, err = e.Output(ctx, operationTimeout, create...)
			if err == nil || attempt+1 == maxRetries {
				break
			}
			if left, _ := e.listContainers(ctx, "name=^/?"+name+"$"); len(left) == 0 && attempt+1 >= minRetries {
				break
			}
		}
	}
	if err != nil {
		return err
	}
	id := strings.TrimSpace(string(out))
	if removesItself {
		return fn(id)
	}
	return errors.Join(fn(id), remove(id))
}

// buildRootArgs returns the arguments that give a helper root's rights over files, and no others.
func buildRootArgs() []string {
	return []string{
		"--user", "0:0", "--workdir", "/", "--no-healthcheck", "--security-opt", "label=disable", "--cap-drop", "ALL",
		"--cap-add", "DAC_OVERRIDE", "--cap-add", "FOWNER", "--cap-add", "CHOWN", "--cap-add", "FSETID",
	}
}

// runAsRoot runs one of the guest's own commands on mounts, with root's rights over files.
func (e engine) runAsRoot(ctx context.Context, s *backend.Sandbox, image string, mounts []config.Volume, command ...string) error {
	args := buildRootArgs()
	for _, mount := range append(mounts, config.Volume{Source: filepath.Join(s.Dir, backend.BinDir), Target: filepath.Dir(backend.GuestPath), ReadOnly: true}) {
		args = append(args, buildMountArgs(mount)...)
	}
	return e.withHelper(ctx, s, image, args, func(id string) error { return e.runCommand(ctx, "start", "--attach", id) }, command...)
}

// chownPersistentDirs gives the persistent files to a guest that will not start as root, and so cannot take them.
func (e engine) chownPersistentDirs(ctx context.Context, p plan) error {
	var mounts []config.Volume
	for i, mount := range p.listOwnMounts() {
		if !mount.ReadOnly {
			mounts = append(mounts, config.Volume{Source: mount.Source, Target: "/mnt/" + strconv.Itoa(i)})
		}
	}
	if err := e.runAsRoot(ctx, p.sandbox, p.sourceImage, mounts, "own", p.Starter); err != nil {
		return fmt.Errorf("cannot change the owner of the sandbox's files to user %s: %w", p.Starter, err)
	}
	return nil
}

// removeDirs deletes directories on the host. It installs a guest to delete, as root, those that the host's user cannot.
func (b *Backend) removeDirs(ctx context.Context, e engine, s *backend.Sandbox, dirs []string) error {
	var deniedDirs []string
	for _, dir := range dirs {
		if err := fstree.Remove(dir); errors.Is(err, os.ErrPermission) {
			deniedDirs = append(deniedDirs, dir)
		} else if err != nil {
			return err
		}
	}
	if len(deniedDirs) == 0 {
		return nil
	}
	state, err := backend.DecodeDriverState[driverState](s)
	if err != nil {
		return err
	}
	img, err := e.inspectImage(ctx, state.Image.ID)
	if err != nil { // it was deleted while the sandbox was parked, or was never noted
		if _, img, err = b.inspectEngineAndImage(ctx, e, s.Spec.Image); err != nil {
			return err
		}
	}
	if err := b.installGuest(ctx, s, driverState{Image: img}); err != nil {
		return err
	}
	for _, dir := range deniedDirs {
		err := e.runAsRoot(ctx, s, img.ID, []config.Volume{{Source: dir, Target: "/mnt"}}, "empty", "/mnt")
		if err == nil {
			err = os.Remove(dir)
		}
		if err != nil {
			return fmt.Errorf("cannot delete the files that the sandbox created as another user in %s: %w", dir, err)
		}
	}
	return nil
}
