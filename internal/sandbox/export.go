package sandbox

import (
	"context"
	"io"
	"slices"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/image"
	"github.com/berth/berth/internal/pipeline"
	"github.com/berth/berth/internal/secret"
	"github.com/berth/berth/internal/snapshot"
	"github.com/berth/berth/internal/wire"
)

// ExportSnapshot stores a snapshot as the image imageName. A snapshot is immutable, so the sandbox is locked only to find it.
// It also returns the store that has the image.
func (o Operations) ExportSnapshot(
	ctx context.Context, snapshotName, imageName string, allowsSecrets bool,
) (store *image.Store, stored image.Image, err error) {
	if err := image.ValidateTag(imageName); err != nil {
		return nil, stored, err
	}
	var composition image.Composition
	var host backend.Host
	var driver backend.Backend
	err = o.withPendingMachine(ctx, func(machine *Machine) (err error) {
		host = machine.profile.NewHost(machine.settings)
		driver = machine.driver
		composition, err = machine.describeSnapshot(ctx, snapshotName)
		return err
	})
	if err != nil {
		return nil, stored, err
	}
	store = host.OpenImageStore()
	if allowsSecrets {
		composition.Secrets = nil
	}
	compose := func(rootArchive io.Reader) (err error) {
		stored, err = store.Compose(ctx, composition, rootArchive, imageName, host.Progress)
		return err
	}
	if engine, hasImages := driver.(backend.ImageEngine); hasImages {
		err = pipeline.Run(func(archive io.Writer) error { return engine.SaveImage(ctx, composition.EngineImage, archive) }, compose)
	} else {
		err = compose(nil)
	}
	if err == nil {
		o.client.Auditor.RecordLifecycle("export-snapshot", snapshotName, stored.Name)
	}
	return store, stored, err
}

// describeSnapshot returns what an image of the named snapshot consists of, and what it must not contain.
func (m *Machine) describeSnapshot(ctx context.Context, name string) (image.Composition, error) {
	found, err := m.getCatalog().Find(name)
	if err != nil {
		return image.Composition{}, err
	}
	if err := found.CheckFormat(); err != nil {
		return image.Composition{}, err
	}
	exporter, isSupported := m.driver.(snapshot.Exporter)
	if !isSupported || found.Backend != m.Backend {
		return image.Composition{}, wire.Errorf(wire.Unsupported,
			"a snapshot on %s has no root file system, so it cannot become an image; those on native and docker can", found.Backend)
	}
	composition, err := exporter.DescribeSnapshot(ctx, &m.Sandbox, found.Dir)
	if err != nil {
		return image.Composition{}, err
	}
	if found.InMemory {
		composition.Trees = snapshot.TmpfsArchiveIn(found.Dir).ListPersistentTrees()
	}
	composition.Trees = slices.DeleteFunc(composition.Trees, func(tree image.Tree) bool { return m.Sandbox.Spec.HasMountAt(tree.Target) })
	composition.ExcludedPaths = append(composition.ExcludedPaths, backend.GuestRoot, wire.UsersDir)
	variables, _ := listConfiguredVariables(m.settings) // the list is complete even with an error
	composition.Secrets = secret.FromVariables(variables)
	return composition, nil
}
