package docker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/berth/berth/internal/backend"
)

// Docker's containerd store differs from the classic store and from podman's in two ways that matter here.
// A build that reuses a tag deletes the previous image even if containers use it, and those cannot then be committed.
// And deleting an image can leave its untagged ancestors behind.

// usesContainerdStore reports whether the engine keeps its images in containerd, as Docker 29 does by default.
func (i engineInfo) usesContainerdStore() bool {
	return slices.ContainsFunc(i.DriverStatus, func(row []string) bool { return slices.Contains(row, "io.containerd.snapshotter.v1") })
}

// getBaseRepository returns the repository of the tag that retains a sandbox's image. The tag is the rootLabel.
func getBaseRepository(instanceID string) string {
	return "localhost/berth-base-" + strings.ToLower(instanceID)
}

// retainBase tags the image of a sandbox, so that a build does not delete it from the containerd store.
func (e engine) retainBase(ctx context.Context, s *backend.Sandbox, base image) error {
	// An image that is named by its id may have no tag, and deleting Berth's would then delete it.
	namedByID := strings.HasPrefix(trimAlgorithm(base.ID), trimAlgorithm(s.Spec.Image))
	if s.Private || namedByID {
		return nil
	}
	if err := e.runCommand(ctx, "tag", base.ID, getBaseRepository(s.InstanceID)+":"+e.rootLabel); err != nil {
		return fmt.Errorf("tag the image %s: %w", s.Spec.Image, err)
	}
	return nil
}

// retainRebuiltBase handles a build that replaced p.Image while the container was created. If the container has the new image,
// that becomes p.Image. If it has the deleted one, there is nothing to tag, and findBaseCopy stands in for it.
func (b *Backend) retainRebuiltBase(ctx context.Context, p *plan) error {
	e, c, err := b.findContainer(ctx, p.sandbox)
	if c == nil || c.Image == p.Image.ID {
		return err
	}
	if p.Image, err = e.inspectImage(ctx, c.Image); err != nil {
		return err
	}
	return e.retainBase(ctx, p.sandbox, p.Image)
}

// releaseBase deletes the tag that retainBase made, and the image if nothing else refers to it.
func (e engine) releaseBase(ctx context.Context, instanceID string) error {
	names, err := e.listTags(ctx, getBaseRepository(instanceID))
	if len(names) == 0 {
		return err
	}
	// With --force, an image that another container uses only loses the tag.
	return e.runCommand(ctx, append([]string{"rmi", "--force"}, names...)...)
}

func trimAlgorithm(imageID string) string { return strings.TrimPrefix(imageID, "sha256:") }

// lacksImage reports whether the engine says that it cannot find an image. An engine that is down may say the same.
func (e engine) lacksImage(ctx context.Context, name string) bool {
	_, err := e.inspectImage(ctx, name)
	return err != nil && ctx.Err() == nil
}

// findBaseCopy returns an image that has the files of the sandbox's base image: that one if
// the engine has it, and otherwise the sandbox's saved layer, which it makes if there is none.
func (b *Backend) findBaseCopy(ctx context.Context, e engine, s *backend.Sandbox, base image) (string, error) {
	if !e.lacksImage(ctx, base.ID) {
		return base.ID, nil
	}
	if layer, err := e.findLatestLayer(ctx, s.InstanceID); layer != "" || err != nil {
		return layer, err
	}
	_, c, err := b.findContainer(ctx, s)
	if c == nil || s.Private {
		return base.ID, err
	}
	if err := e.saveLayer(ctx, c, base); err != nil {
		return "", err
	}
	return e.findLatestLayer(ctx, s.InstanceID)
}

// dropUntagged deletes the untagged layers that have a label, given as key=value, and those
// that other sandboxes of this state root have left, such as the parent of a fork.
func (e engine) dropUntagged(ctx context.Context, label string) error {
	var attempted []string
	for { // deleting an image may make its parent dangling
		ids, err := e.listUnusedLayers(ctx, label)
		ids = slices.DeleteFunc(ids, func(id string) bool { return slices.Contains(attempted, id) })
		if len(ids) == 0 {
			return err
		}
		_ = e.runCommand(ctx, append([]string{"rmi"}, ids...)...) // podman also lists one that another is built on
		attempted = append(attempted, ids...)
	}
}

// listUnusedLayers returns the ids of the images that dropUntagged may delete.
func (e engine) listUnusedLayers(ctx context.Context, label string) ([]string, error) {
	ids, err := e.listDanglingLayers(ctx)
	if len(ids) == 0 {
		return nil, err
	}
	// If another process deletes one meanwhile, this fails and still describes the rest.
	out, err := e.Output(ctx, operationTimeout, append([]string{"image", "inspect"}, ids...)...)
	var images []image
	if decodeErr := json.Unmarshal(out, &images); decodeErr != nil {
		return nil, fmt.Errorf("inspect untagged images: %w", errors.Join(err, decodeErr))
	}
	key, value, _ := strings.Cut(label, "=")
	var unused []string
	var foreign []image
	for _, img := range images {
		if img.Config.Labels[key] == value {
			unused = append(unused, trimAlgorithm(img.ID))
		} else if img.Config.Labels[labelRoot] == e.rootLabel {
			foreign = append(foreign, img)
		}
	}
	if len(foreign) == 0 {
		return unused, nil
	}

	// Another sandbox may be about to tag a layer that it has just committed. It removes its container
	// only after that, so a layer is unused if it is still dangling once the container is gone.
	containers, err := e.listContainers(ctx, "label="+labelRoot+"="+e.rootLabel)
	if err != nil {
		return nil, err
	}
	hasContainer := map[string]bool{}
	for _, c := range containers {
		hasContainer[c.Config.Labels[labelInstanceID]] = true
	}
	ids, err = e.listDanglingLayers(ctx)
	for _, img := range foreign {
		if id := trimAlgorithm(img.ID); !hasContainer[img.Config.Labels[labelLayer]] && slices.Contains(ids, id) {
			unused = append(unused, id)
		}
	}
	return unused, err
}

// listDanglingLayers returns the ids of the saved layers that have neither a tag nor a child.
func (e engine) listDanglingLayers(ctx context.Context) (ids []string, err error) {
	out, err := e.listImages(ctx, "--quiet", "--no-trunc", "--filter", "dangling=true", "--filter",
		"label="+labelLayer)
	for id := range strings.FieldsSeq(string(out)) {
		ids = append(ids, trimAlgorithm(id))
	}
	return ids, err
}
