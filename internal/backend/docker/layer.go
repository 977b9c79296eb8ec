package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/pipeline"
)

// A sandbox's saved layers are images, numbered by their tags in a repository
// named for its InstanceID. So they need no record, and keep their names when the
// profile is renamed. An image is tagged only once it is whole, and is only ever
// deleted by its tag, since a snapshot or a fork may have tagged it too.

const (
	labelLayer = "berth-layer"
	labelDepth = "berth-depth"
	// labelPurpose is the id of the snapshot that an image or a helper was made for, else "park".
	labelPurpose = "berth-purpose"
	// maxDepth is how many layers are stacked on an image before all are merged into one.
	maxDepth = 8
	// maxLayers stays below the 125 that overlay2 allows.
	maxLayers = 110
)

// getLayerRepository is on localhost so that no engine would look for it in a registry.
func getLayerRepository(instanceID string) string {
	return "localhost/berth-layer-" + strings.ToLower(instanceID)
}

// ListTmpfsDirs implements backend.Parker.
func (*Backend) ListTmpfsDirs(s *backend.Sandbox) []string {
	return s.Spec.ListTmpfsDirs(backend.Workspace, "/root", "/home")
}

// listTags lists the images of a repository by their full names. A failed lookup is an error.
func (e engine) listTags(ctx context.Context, repository string) ([]string, error) {
	out, err := e.listImages(ctx, "--format", "{{.Repository}}:{{.Tag}}", "--filter", "reference="+repository)
	// Podman also prints the other names of each image.
	names := slices.DeleteFunc(strings.Fields(string(out)), func(name string) bool { return !strings.HasPrefix(name, repository+":") })
	slices.SortFunc(names, func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) })
	return slices.Compact(names), err
}

// findLatestLayer returns the sandbox's newest saved layer, or "".
func (e engine) findLatestLayer(ctx context.Context, instanceID string) (string, error) {
	names, err := e.listTags(ctx, getLayerRepository(instanceID))
	if len(names) == 0 {
		return "", err
	}
	return names[len(names)-1], err
}

// addLayer makes an image the sandbox's newest layer.
func (e engine) addLayer(ctx context.Context, instanceID, image string) (string, error) {
	last, err := e.findLatestLayer(ctx, instanceID)
	if err != nil {
		return "", err
	}
	n, _ := strconv.Atoi(last[strings.LastIndexByte(last, ':')+1:]) // 0 if there is none
	name := getLayerRepository(instanceID) + ":" + strconv.Itoa(n+1)
	return name, e.runCommand(ctx, "tag", image, name)
}

// dropLayers deletes the sandbox's layers but one, and any that a killed process never tagged.
func (e engine) dropLayers(ctx context.Context, instanceID, except string) error {
	names, err := e.listTags(ctx, getLayerRepository(instanceID))
	if err != nil {
		return err
	}
	if err := e.removeTags(ctx, slices.DeleteFunc(names, func(name string) bool { return name == except })...); err != nil {
		return err
	}
	return e.dropUntagged(ctx, labelLayer+"="+instanceID)
}

// removeTags deletes names, and with them each image that nothing else needs.
func (e engine) removeTags(ctx context.Context, names ...string) error {
	for _, name := range names {
		if failure := e.runCommand(ctx, "rmi", name); failure != nil {
			// A killed process may have been at it too.
			if left, err := e.listTags(ctx, name[:strings.LastIndexByte(name, ':')]); err != nil || slices.Contains(left, name) {
				return failure
			}
		}
	}
	return nil
}

// commitContainer makes an image of a container's files, and returns its id. The container must be stopped or paused.
func (e engine) commitContainer(ctx context.Context, c *container, base image, purpose string) (string, error) {
	depth, _ := strconv.Atoi(c.Config.Labels[labelDepth])
	blank, foreign := findExtraVariables(c.Config.Env, base.Config.Env)
	merge := foreign || depth >= maxDepth || depth+len(base.RootFS.Layers) >= maxLayers
	merge = merge || e.lacksImage(ctx, c.Image) // which a commit needs
	depth++
	if merge {
		depth, blank = 0, nil
	}
	// A container that a user runs from the image must not pass for a sandbox.
	var changes []string
	for _, label := range [][2]string{
		{"berth", "layer"}, {labelLayer, c.Config.Labels[labelInstanceID]}, {labelDepth, strconv.Itoa(depth)}, {labelRoot,
			c.Config.Labels[labelRoot]}, {labelPurpose, purpose},
	} {
		changes = append(changes, "--change", "LABEL "+label[0]+"="+label[1]) // podman takes one at a time
	}
	for _, name := range blank {
		changes = append(changes, "--change", "ENV "+name+"=")
	}
	var out strings.Builder
	var err error
	if merge {
		err = e.flattenContainer(ctx, c.ID, changes, &out)
	} else {
		err = e.Run(ctx, nil, &out, nil, slices.Concat([]string{"commit"}, changes, []string{c.ID})...)
	}
	words := strings.Fields(out.String())
	if err != nil || len(words) == 0 {
		return "", fmt.Errorf("cannot save the sandbox's packages: %w", cmp.Or(err, errors.New("the engine returned no image ID")))
	}
	return words[len(words)-1], nil
}

// flattenContainer makes an image of one layer, with none of the container's settings.
func (e engine) flattenContainer(ctx context.Context, id string, changes []string, out io.Writer) error {
	importArgs := slices.Concat([]string{"import"}, changes, []string{"-"})
	return pipeline.Run(
		func(archive io.Writer) error { return e.Run(ctx, nil, archive, nil, "export", id) },
		func(archive io.Reader) error { return e.Run(ctx, archive, out, nil, importArgs...) })
}

// findExtraVariables looks for variables that are the container's and not its image's,
// which a commit would persist. The engine's own proxy settings are blanked.
// Any other is foreign: it came with docker_extra_args, and may be a secret.
func findExtraVariables(container, image []string) (blank []string, foreign bool) {
	for _, pair := range container {
		switch name, value, _ := strings.Cut(pair, "="); {
		case slices.Contains(image, pair) || slices.Contains([]string{"PATH", "HOME", "HOSTNAME", "TERM", "container"}, name):
		case slices.Contains([]string{"http_proxy", "https_proxy", "ftp_proxy", "all_proxy", "no_proxy"}, strings.ToLower(name)):
			if value != "" {
				blank = append(blank, name)
			}
		default:
			foreign = true
		}
	}
	return blank, foreign
}

// Park implements backend.Parker.
func (b *Backend) Park(ctx context.Context, s *backend.Sandbox) error {
	if err := b.Stop(ctx, s); err != nil {
		return err
	}
	e, c, err := b.findContainer(ctx, s)
	if err != nil {
		return err
	}
	state, err := backend.DecodeDriverState[driverState](s)
	// One that never ran has nothing that its image lacks, and may have no layer to read.
	if c != nil && c.Config.Labels[labelInstanceID] != s.InstanceID {
		return e.newForeignContainerError(s)
	} else if c != nil && !c.hasNeverRun() {
		if state, err = b.loadDriverState(ctx, s); err == nil {
			err = e.saveLayer(ctx, c, state.Image)
		}
	}
	if err == nil {
		err = b.Remove(ctx, s, backend.Instance)
	}
	if err != nil {
		return err
	}
	layer, err := e.findLatestLayer(ctx, s.InstanceID)
	if err != nil {
		return err
	}
	_ = e.dropLayers(ctx, s.InstanceID, layer) // or the next park does
	state.Layered = state.Layered || layer != ""
	return s.SetDriverState(state)
}

// saveLayer saves a stopped container as its sandbox's newest layer.
func (e engine) saveLayer(ctx context.Context, c *container, base image) error {
	id, err := e.commitContainer(ctx, c, base, "park")
	if err == nil {
		_, err = e.addLayer(ctx, c.Config.Labels[labelInstanceID], id)
	}
	return err
}
