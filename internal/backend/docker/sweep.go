package docker

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/berth/berth/internal/backend"
)

// listRootContainers lists the containers of state roots at this path: this installation's, and the names of the rest.
func (b *Backend) listRootContainers(ctx context.Context, e engine) (own map[string]container, others []string, err error) {
	own, err = e.listContainers(ctx, "label="+labelRoot+"="+e.rootLabel)
	if len(own) == 0 {
		return nil, nil, err
	}
	id, err := backend.LoadInstallationID(b.host.Config.Root)
	if err != nil {
		return nil, nil, err
	}
	for name, c := range own {
		if c.Config.Labels[labelInstallation] != id {
			others = append(others, name)
			delete(own, name)
		}
	}
	slices.Sort(others)
	return own, others, nil
}

// ListContainers implements backend.Sweeper.
func (b *Backend) ListContainers(ctx context.Context) (containers []backend.ContainerInfo, err error) {
	e, err := b.engine()
	if err != nil {
		return nil, err
	}
	all, _, err := b.listRootContainers(ctx, e)
	for name, c := range all {
		labels := c.Config.Labels
		r := backend.ContainerInfo{Status: c.getStatus(), Name: name, Owner: name, InstanceID: labels[labelInstanceID]}
		if c.isRemovingItself() {
			continue
		}
		if labels[labelHelper] != "" {
			r.Owner = strings.TrimSuffix(strings.TrimSuffix(name, helperSuffix), selfRemovingHelperSuffix)
			r.InstanceID = ""
		} else if r.InstanceID == "" {
			continue
		}
		if labels[labelProfile] == backend.LabelValue(b.host.Config.Profile) && backend.CheckFormat(name, labels) == nil {
			containers = append(containers, r)
		}
	}
	return containers, err
}

// RemoveContainer implements backend.Sweeper.
func (b *Backend) RemoveContainer(ctx context.Context, r backend.ContainerInfo) error {
	e, err := b.engine()
	if err != nil {
		return err
	}
	all, err := e.listContainers(ctx, "id="+r.ID)
	c, found := all[r.Name]
	if !found {
		return err
	}
	if now := c.getStatus(); now.State != backend.Stopped || !now.Ended.Equal(r.Ended) {
		return fmt.Errorf("%s has been started meanwhile", r.Name)
	}
	// Its record may come back, as when sandbox_dir is corrected, and will find the layer.
	if r.InstanceID != "" && !c.hasNeverRun() && !c.HostConfig.AutoRemove {
		base, _ := e.inspectImage(ctx, c.Image) // if it is gone, the layer is a copy of all files
		if err := e.saveLayer(ctx, &c, base); err != nil {
			return err
		}
	}
	return e.runCommand(ctx, "rm", "--volumes", c.ID)
}

// ListUnclaimed implements backend.Sweeper.
func (b *Backend) ListUnclaimed(ctx context.Context, instanceIDs, snapshots []string) (problems []backend.Problem, err error) {
	e, err := b.engine()
	if err != nil {
		return nil, err
	}
	_, others, err := b.listRootContainers(ctx, e)
	if err != nil {
		return nil, err
	}
	if len(others) > 0 {
		problems = append(problems, backend.Problem{
			What: "the engine has containers of another BERTH_HOME at this path: one that was deleted, or is on another machine or in another container",
			Fix:  "if it was deleted, run `" + e.Name() + " rm -f " + strings.Join(others, " ") + "`",
		})
	}
	const nameFormat = "{{.Repository}}:{{.Tag}}"
	out, err := e.listImages(ctx, "--format", nameFormat, "--filter",
		"reference="+getBaseRepository("*")+":"+e.rootLabel)
	if err != nil {
		return nil, err
	}
	for name := range strings.FieldsSeq(string(out)) {
		if !slices.ContainsFunc(instanceIDs, func(instanceID string) bool { return strings.HasPrefix(name, getBaseRepository(instanceID)+":") }) {
			problems = append(problems, backend.Problem{
				What: "a tag retains the image of a sandbox whose record is not in sandbox_dir",
				Fix:  "put the record back or, if no other installation uses this engine, run `" + e.Name() + " rmi " + name + "`",
			})
		}
	}
	out, err = e.listImages(ctx, "--format", nameFormat, "--filter",
		"label="+labelRoot+"="+e.rootLabel)
	for name := range strings.FieldsSeq(string(out)) {
		claimed := slices.ContainsFunc(instanceIDs,
			func(instanceID string) bool { return strings.HasPrefix(name, getLayerRepository(instanceID)+":") }) ||
			slices.ContainsFunc(snapshots, func(dir string) bool { return name == getSnapshotImage(dir) })
		if !claimed && (strings.HasPrefix(name, getLayerRepository("")) || strings.HasPrefix(name, snapshotRepository)) {
			problems = append(problems, backend.Problem{
				What: "an image holds the packages of a sandbox whose record is not in sandbox_dir",
				Fix:  "put the record back or, if no other installation uses this engine, run `" + e.Name() + " rmi " + name + "`",
			})
		}
	}
	return problems, err
}

// Size implements backend.Sizer. It counts a layer once if the sandbox and its
// snapshots share it, and leaves out volumes, which no engine measures one by one.
func (b *Backend) Size(ctx context.Context, s *backend.Sandbox, snapshots []string) (size int64, err error) {
	e, c, err := b.findContainer(ctx, s)
	if err != nil {
		return 0, err
	}
	if c != nil {
		var sized []struct{ SizeRw int64 }
		out, err := e.Output(ctx, operationTimeout, "container", "inspect", "--size", c.ID)
		if err == nil && json.Unmarshal(out, &sized) == nil && len(sized) == 1 {
			size = sized[0].SizeRw
		}
	}
	names, err := e.listTags(ctx, getLayerRepository(s.InstanceID))
	for _, dir := range snapshots {
		names = append(names, getSnapshotImage(dir))
	}
	state, _ := backend.DecodeDriverState[driverState](s) // without it the size is too large
	counted := map[string]bool{}
	for _, name := range names {
		for img, inspectErr := e.inspectImage(ctx, name); inspectErr == nil && img.Config.Labels[labelLayer] != "" && !counted[img.ID]; {
			counted[img.ID], size = true, size+img.Size
			if img.Parent == "" {
				break
			}
			if img, inspectErr = e.inspectImage(ctx, img.Parent); inspectErr == nil {
				size -= img.Size
			} else { // the containerd store keeps no record of some ancestors
				size -= state.Image.Size
			}
		}
	}
	return size, err
}
