package berth

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/image"
	"github.com/berth/berth/internal/image/build"
	"github.com/berth/berth/internal/pipeline"
	"github.com/berth/berth/internal/sandbox"
)

// Image describes an image in Berth's store.
type Image struct {
	// Name is in the short form, such as debian:13. It is empty for an image that only has an ID.
	Name string `json:"name"`
	ID   string `json:"id"`
	// Digest is the image's in its registry. It is set only for an image that was pulled, and in the result of Push.
	Digest  string    `json:"digest,omitempty"`
	Created time.Time `json:"created"`
	// Size is the disk space of its layers, unpacked and as archives. Other images may share them.
	Size       int64 `json:"size"`
	LayerCount int   `json:"layer_count"`
	// InUse means that a sandbox or a snapshot has its layers.
	InUse  bool        `json:"in_use"`
	Config ImageConfig `json:"config"`
}

// ImageConfig says how an image is run.
type ImageConfig struct {
	// Env holds NAME=value pairs.
	Env          []string          `json:"env,omitempty"`
	User         string            `json:"user,omitempty"`
	WorkingDir   string            `json:"working_dir,omitempty"`
	Entrypoint   []string          `json:"entrypoint,omitempty"`
	Cmd          []string          `json:"cmd,omitempty"`
	ExposedPorts []string          `json:"exposed_ports,omitempty"`
	Volumes      []string          `json:"volumes,omitempty"`
	Labels       map[string]string `json:"labels,omitempty"`
}

// ImageStore is Berth's own store of images, from which native sandboxes start. It needs Linux, and no engine.
//
// Names are Docker's: debian is docker.io/library/debian:latest. Where a method selects an image, it also takes an ID, or at
// least 12 digits of one. An unknown image is ErrNotFound. Any number of goroutines and processes may use the store at once.
type ImageStore struct {
	profile  sandbox.Profile
	store    *image.Store
	progress io.Writer
}

// OpenImageStore returns the store of the profile that the options name. Transfers are shown on Options.Progress.
func OpenImageStore(o Options) (*ImageStore, error) {
	profile, err := sandbox.LoadProfile(sandbox.Options(o))
	if err != nil {
		return nil, err
	}
	return newImageStore(profile), nil
}

func newImageStore(profile sandbox.Profile) *ImageStore {
	return &ImageStore{profile: profile, store: profile.NewHost(profile.Config).OpenImageStore(), progress: profile.Options.Progress}
}

func (s *ImageStore) describeRecords(records ...image.Record) []Image {
	usage, _ := s.store.ReadUsage() // an unreadable lease makes only InUse inexact
	measureLayers := s.store.Layers.NewSizeCache()
	images := make([]Image, len(records))
	for index, record := range records {
		config := record.Config
		images[index] = Image{
			Name: record.Name, ID: record.ID, Digest: record.Digest, Created: record.Created, InUse: usage.IsInUse(record.Image),
			Size: measureLayers(record.ListLeasedLayers()), LayerCount: len(record.GetOriginalLayers()),
			Config: ImageConfig{
				Env: config.Env, User: config.User, WorkingDir: config.WorkingDir, Entrypoint: config.Entrypoint, Cmd: config.Cmd,
				ExposedPorts: slices.Sorted(maps.Keys(config.ExposedPorts)), Volumes: slices.Sorted(maps.Keys(config.Volumes)),
				Labels: config.Labels,
			},
		}
	}
	return images
}

// describeResult converts the results of a method of the store.
func (s *ImageStore) describeResult(record image.Record, err error) (Image, error) {
	if err != nil {
		return Image{}, err
	}
	return s.describeRecords(record)[0], nil
}

// List describes every image, sorted by name. If a record is unreadable, it returns the others and an error.
func (s *ImageStore) List(context.Context) ([]Image, error) {
	records, err := s.store.List()
	return s.describeRecords(records...), err
}

// Inspect describes one image.
func (s *ImageStore) Inspect(_ context.Context, name string) (Image, error) {
	return s.describeResult(s.store.GetRecord(name))
}

// describeStored converts the results of a method that has stored or read an image.
func (s *ImageStore) describeStored(stored image.Image, err error) (Image, error) {
	record, readErr := s.store.GetRecord(stored.ID)
	if readErr != nil { // another process has removed it
		record = image.Record{}
	}
	record.Image = stored
	return s.describeResult(record, err)
}

// Pull stores the image that a registry has for reference, with the logins of Docker's configuration. It downloads only
// the layers that the store lacks. Sandboxes of an older image with that name keep it.
func (s *ImageStore) Pull(ctx context.Context, reference string) (Image, error) {
	return s.describeStored(s.store.Pull(ctx, reference, s.progress))
}

// Import stores archive under name. It is a tar of a root file system, an OCI layout or the output of `docker save`,
// and may be compressed with gzip, zstd, bzip2 or xz.
func (s *ImageStore) Import(ctx context.Context, archive io.Reader, name string) (Image, error) {
	return s.describeStored(s.store.Import(ctx, archive, name, s.progress))
}

// ImportFromEngine copies the image reference of Docker or Podman, and stores it under name.
func (s *ImageStore) ImportFromEngine(ctx context.Context, reference, name string) (imported Image, err error) {
	if _, err := image.ParseReference(reference); err != nil && !image.IsIDPrefix(reference) {
		return Image{}, err
	}
	driver, err := s.profile.NewBackend("docker")
	if err != nil {
		return Image{}, err
	}
	engine, hasImages := driver.(backend.ImageEngine)
	if !hasImages {
		return Image{}, fmt.Errorf("%w: the docker backend has no images", ErrUnsupported)
	}
	err = pipeline.Run(func(archive io.Writer) error {
		return engine.SaveImage(ctx, reference, archive)
	}, func(archive io.Reader) (err error) {
		imported, err = s.Import(ctx, archive, name)
		return err
	})
	return imported, err
}

// Tag gives an image the further name newName, which an older image then loses.
func (s *ImageStore) Tag(ctx context.Context, name, newName string) (Image, error) {
	return s.describeStored(s.store.Tag(ctx, name, newName))
}

// Push uploads an image as reference, without the layers that the registry has. The result has its name and digest there.
func (s *ImageStore) Push(ctx context.Context, name, reference string) (Image, error) {
	return s.describeStored(s.store.Push(ctx, name, reference, s.progress))
}

// Save writes an image to archive, as an OCI layout that `docker load` also takes.
func (s *ImageStore) Save(ctx context.Context, name string, archive io.Writer) (Image, error) {
	return s.describeStored(s.store.Save(ctx, name, archive, s.progress))
}

// Remove deletes a name, or every name of an ID, and describes what it deleted. Sandboxes and snapshots keep their layers.
func (s *ImageStore) Remove(ctx context.Context, name string) ([]Image, error) {
	records, err := s.store.Remove(ctx, name)
	return s.describeRecords(records...), err
}

// ImagePruneOptions adjust ImageStore.Prune.
type ImagePruneOptions struct {
	// All also deletes unused images that have a name.
	All bool
	// OlderThan excludes the images that were stored, and the build steps that were used, within this time.
	OlderThan time.Duration
	// DryRun deletes nothing.
	DryRun bool
	// Confirm, if set, is called with what is about to be deleted. An error cancels the deletion.
	Confirm func(ImagePruneResult) error
}

// ImagePruneResult is what ImageStore.Prune deletes.
type ImagePruneResult struct {
	Images []Image `json:"images"`
	// BuildSteps is the number of cached build steps.
	BuildSteps int `json:"build_steps"`
	// CacheMounts is the number of directories of `RUN --mount=type=cache`.
	CacheMounts int `json:"cache_mounts"`
	// Size is the disk space that becomes free.
	Size int64 `json:"size"`
	// KeptUnused is the number of unused images that were kept because they have a name.
	KeptUnused int `json:"kept_unused"`
}

// Prune deletes the build cache, and the images without a name that no sandbox or snapshot uses.
func (s *ImageStore) Prune(ctx context.Context, o ImagePruneOptions) (ImagePruneResult, error) {
	plan, err := s.store.PlanPrune(image.PruneOptions{IncludesNamed: o.All, OlderThan: o.OlderThan})
	if err != nil {
		return ImagePruneResult{}, err
	}
	cachePlan, err := build.PlanPrune(ctx, s.store.Layers, o.OlderThan)
	if err != nil {
		return ImagePruneResult{}, err
	}
	result := ImagePruneResult{
		Images: s.describeRecords(plan.Records...), BuildSteps: plan.BuildStepCount, CacheMounts: cachePlan.MountCount,
		Size: plan.ByteCount + cachePlan.ByteCount, KeptUnused: plan.RetainedNamedCount,
	}
	if o.DryRun {
		return result, nil
	}
	if o.Confirm != nil && len(result.Images)+result.BuildSteps+result.CacheMounts > 0 {
		if err := o.Confirm(result); err != nil {
			return ImagePruneResult{}, err
		}
	}
	if err := cachePlan.Execute(ctx); err != nil {
		return result, err
	}
	return result, plan.Execute(ctx)
}
