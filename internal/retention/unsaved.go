package retention

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/impact"
	"github.com/berth/berth/internal/sandbox"
	"github.com/berth/berth/internal/wire"
	"github.com/berth/berth/internal/workspace"
)

const rootHome = "/root"

// guestDirectory is a directory that only the sandbox's guest can read.
type guestDirectory struct {
	path string
	kind impact.Kind
	// isVolatile means that its files end when the sandbox stops.
	isVolatile bool
}

// FindUnsavedWork returns the reasons for which deleting a sandbox with its files and snapshots could lose work.
func FindUnsavedWork(ctx context.Context, inventory sandbox.Inventory) []string {
	return FindUnsavedWorkInClone(ctx, inventory, "")
}

// FindUnsavedWorkInClone is FindUnsavedWork for a workspace that is a clone of the host's repository origin, if that is set.
func FindUnsavedWorkInClone(ctx context.Context, inventory sandbox.Inventory, origin string) []string {
	plan := impact.PlanOperation(impact.Request{Operation: impact.Prune, Sandboxes: []impact.Sandbox{inventory.Sandbox}})
	reasons := findDeletedWork(ctx, inventory, plan, origin)
	if len(inventory.Snapshots) > 0 {
		reasons = append(reasons, fmt.Sprintf("snapshots, which are not checked: %.300s", strings.Join(inventory.Snapshots, ", ")))
	}
	return reasons
}

// FindWorkDeletedBy checks the directories of a sandbox that plan deletes. One that cannot be checked is a reason too.
func FindWorkDeletedBy(ctx context.Context, inventory sandbox.Inventory, plan impact.Plan) []string {
	return findDeletedWork(ctx, inventory, plan, "")
}

func findDeletedWork(ctx context.Context, inventory sandbox.Inventory, plan impact.Plan, origin string) []string {
	var reasons []string
	if plan.DeletesAny(impact.KindWorkspace, impact.KindHome) {
		if inventory.HasProjectCopy() {
			reasons = inventory.FindUnappliedWork(ctx)
		} else {
			reasons = checkHostDirectory(ctx, inventory, backend.WorkspaceDir, workspace.Directory{MountPoint: backend.Workspace, Origin: origin})
		}
		home := workspace.Directory{MountPoint: rootHome, SkipHidden: true}
		reasons = append(reasons, checkHostDirectory(ctx, inventory, backend.HomeDir, home)...)
	}
	if inventory.IsHostFileSystem() || !plan.DeletesAny(impact.KindWorkspace, impact.KindHome, impact.KindTemporary, impact.KindPackages) {
		return reasons
	}
	reader, err := inventory.OpenFileReader(ctx)
	if err != nil {
		return append(reasons, fmt.Sprintf("the sandbox cannot be checked: %.300v", err))
	}
	var unreadable []string
	for _, directory := range listGuestDirectories(inventory.Sandbox, reader.Storage, reader.ConfiguredDir) {
		switch {
		case !plan.DeletesAny(directory.kind) || directory.kind == impact.KindWorkspace && inventory.HasProjectCopy():
		case reader.IsRunning:
			reasons = append(reasons, checkGuestDirectory(ctx, reader, directory, inventory.Mounts, origin)...)
		case !directory.isVolatile || reader.HasSuspendedTmpfs:
			unreadable = append(unreadable, directory.path)
		}
	}
	if len(unreadable) > 0 {
		reasons = append(reasons, strings.Join(unreadable, ", ")+": cannot be checked while the sandbox is not running")
	}
	return reasons
}

// checkHostDirectory checks the persistent directory name, as far as the host stores it. It sets directory.Path.
func checkHostDirectory(ctx context.Context, inventory sandbox.Inventory, name string, directory workspace.Directory) []string {
	hostDir, release, err := inventory.OpenHostView(ctx, name, func(entry string) bool { return directory.SkipHidden && isCacheName(entry) })
	if err != nil {
		return []string{fmt.Sprintf("%s: cannot be checked: %.300v", directory.MountPoint, err)}
	}
	defer release()
	directory.Path = hostDir
	return workspace.FindUnsavedWork(ctx, directory)
}

// isCacheName reports whether an entry of a home directory is assumed to belong to a tool.
func isCacheName(name string) bool { return strings.HasPrefix(name, ".") && name != ".git" }

// listGuestDirectories returns the directories that may hold work, and are neither mounts nor in the sandbox's directory on the host.
func listGuestDirectories(contents impact.Sandbox, storage backend.Storage, configuredDir string) []guestDirectory {
	if contents.SharedFileSystem {
		return []guestDirectory{{path: storage.StartDir, kind: impact.KindWorkspace}}
	}
	var directories []guestDirectory
	if contents.InMemory || !storage.OnHost {
		directories = append(directories,
			guestDirectory{backend.Workspace, impact.KindWorkspace, contents.InMemory}, guestDirectory{"~", impact.KindHome, contents.InMemory})
	}
	temporaryKind := impact.KindTemporary
	if contents.SingleDisk {
		temporaryKind = impact.KindPackages
	}
	for _, dir := range wire.TemporaryDirs {
		// On a single disk they outlast a stop, but then the persistent directories cannot be checked either.
		directories = append(directories, guestDirectory{dir, temporaryKind, true})
	}
	covered := append([]string{backend.Workspace, rootHome, storage.Home}, wire.TemporaryDirs...)
	isVolatile := contents.StopDeletesPackages || contents.InMemory && contents.StopDeletesEphemeralMachine
	for _, dir := range []string{storage.StartDir, configuredDir} {
		if path.IsAbs(dir) && !fstree.IsWithinAny(dir, covered) {
			directories = append(directories, guestDirectory{path.Clean(dir), impact.KindPackages, isVolatile})
			covered = append(covered, dir)
		}
	}
	var mountTargets []string
	for _, mount := range contents.Mounts {
		mountTargets = append(mountTargets, mount.Target)
	}
	return slices.DeleteFunc(directories, func(directory guestDirectory) bool { return fstree.IsWithinAny(directory.path, mountTargets) })
}

// checkGuestDirectory checks a temporary copy of a directory, so that the sandbox needs no git and runs nothing.
func checkGuestDirectory(
	ctx context.Context, reader sandbox.FileReader, directory guestDirectory, mounts []impact.Mount, origin string,
) []string {
	describeError := func(err error) []string {
		return []string{fmt.Sprintf("%s: cannot be checked: %.300v", directory.path, err)}
	}
	if directory.path == "/" {
		return describeError(errors.New("shells start in the root directory"))
	}
	copyDir, err := os.MkdirTemp("", "berth-check-")
	if err != nil {
		return describeError(err)
	}
	defer func() { _ = fstree.Remove(copyDir) }()
	var excluded []string
	for _, mount := range mounts {
		if relative, isBelow := strings.CutPrefix(path.Clean(mount.Target), directory.path+"/"); isBelow {
			excluded = append(excluded, relative)
		}
	}
	isCache := func(name string) bool { return directory.kind == impact.KindHome && isCacheName(name) }
	err = reader.CopyDirectory(ctx, directory.path, copyDir, excluded, isCache)
	if failure, ok := errors.AsType[*wire.Error](err); ok && failure.Code == wire.NotFound {
		return nil
	}
	if err != nil {
		return describeError(err)
	}
	checked := workspace.Directory{Path: copyDir, MountPoint: directory.path}
	if directory.kind == impact.KindWorkspace {
		checked.Origin = origin
	}
	return workspace.FindUnsavedWork(ctx, checked)
}
