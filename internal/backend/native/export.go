package native

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/guest/inherit"
	"github.com/berth/berth/internal/image"
	"github.com/berth/berth/internal/snapshot/layer"
	"github.com/berth/berth/internal/wire"
)

// DescribeSnapshot implements snapshot.Exporter.
func (b *Backend) DescribeSnapshot(_ context.Context, s *backend.Sandbox, dir string) (image.Composition, error) {
	saved, err := readSavedDriverState(dir)
	if err != nil {
		return image.Composition{}, err
	}
	if saved.Image == nil {
		return image.Composition{}, wire.Errorf(wire.Unsupported, "the sandbox has no image: it runs this machine's own programs, "+
			"which no snapshot holds; create one with --image, and move the files there with `berth cp`")
	}
	chains, err := ReadSnapshotChains(dir)
	if err != nil {
		return image.Composition{}, fmt.Errorf("read the snapshot in %s: %w", dir, err)
	}
	composition := image.Composition{
		RootLayers: chains.Root, BaseLayerCount: layer.CountCommonLayers(chains.Root, saved.Image.Layers), Config: saved.Image.Config,
		// Under the copy driver these are in the root tree.
		ExcludedPaths: []string{inherit.SudoersPath, inherit.LoginProfilePath, aptConfigPath, "/etc/hosts", "/etc/hostname", "/etc/resolv.conf"},
	}
	if !saved.Image.Seeded { // the directories are empty, and the image's own apply
		return composition, nil
	}
	var uid, gid int
	if !saved.Image.runsAsImageUser(s.Spec) {
		layerDirs := b.OpenLayerStore().ListPaths(chains.Root)
		uid, gid = resolveUser(saved.Image.Config.User, readTopmostFile(layerDirs, "etc/passwd"), readTopmostFile(layerDirs, "etc/group"))
	}
	composition.Trees = []image.Tree{
		{Target: backend.Workspace, Layers: chains.Workspace, UID: uid, GID: gid},
		{Target: saved.Image.Home, Layers: chains.Home, UID: uid, GID: gid},
	}
	return composition, nil
}

// resolveUser returns the ids of an image's USER, given the contents of /etc/passwd and /etc/group. An unknown name is id 0.
func resolveUser(imageUser, passwd, groups string) (uid, gid int) {
	const idField, gidField = 2, 3
	findFields := func(table, key string) []string {
		for line := range strings.Lines(table) {
			if fields := strings.Split(line, ":"); len(fields) > gidField && slices.Contains([]string{fields[0], fields[idField]}, key) {
				return fields
			}
		}
		return []string{idField: key, gidField: "0"}
	}
	user, group, hasGroup := strings.Cut(imageUser, ":")
	account := findFields(passwd, user)
	uid, _ = strconv.Atoi(account[idField])
	gid, _ = strconv.Atoi(account[gidField])
	if hasGroup {
		gid, _ = strconv.Atoi(findFields(groups, group)[idField])
	}
	return uid, gid
}
