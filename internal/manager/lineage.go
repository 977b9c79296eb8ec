package manager

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/berth/berth"
)

// Lineage is a sandbox with its snapshots and the forks that descend from it.
type Lineage struct {
	SandboxRef
	State          berth.State      `json:"state"`
	Created        time.Time        `json:"created"`
	Selected       bool             `json:"selected,omitempty" doc:"This is the requested sandbox."`
	OriginSnapshot string           `json:"origin_snapshot,omitempty" doc:"The parent's snapshot that this is a copy of."`
	Snapshots      []berth.Snapshot `json:"snapshots" doc:"Listed for the requested sandbox, and for each that has forks."`
	Forks          []Lineage        `json:"forks" doc:"The oldest first."`
}

// GetLineage returns the tree that contains a sandbox, from its oldest ancestor that still exists. It starts no sandbox.
func (m *Manager) GetLineage(ctx context.Context, address Address) (Lineage, error) {
	selected, err := m.InspectSandbox(ctx, address)
	if err != nil {
		return Lineage{}, err
	}
	infos, _ := berth.List(ctx, berth.Options(m.getProfileOptions())) // a sandbox whose engine fails is listed as unknown
	slices.SortStableFunc(infos, func(a, b berth.Info) int { return a.Created.Compare(b.Created) })
	// A parent precedes its forks, so a later sandbox that reuses its name is not taken for it, and there is no cycle.
	infoByRef := map[SandboxRef]berth.Info{}
	parents := map[SandboxRef]berth.Info{}
	forks := map[SandboxRef][]berth.Info{}
	for _, info := range slices.DeleteFunc(infos, func(info berth.Info) bool { return info.Private }) {
		if info.Origin != nil {
			if parent, exists := infoByRef[SandboxRef{info.Origin.Task, info.Origin.Mount}]; exists {
				parents[getRef(info)] = parent
				forks[getRef(parent)] = append(forks[getRef(parent)], info)
			}
		}
		infoByRef[getRef(info)] = info
	}
	root := selected
	for parents[getRef(root)].Task != "" {
		root = parents[getRef(root)]
	}
	return m.buildLineage(ctx, root, getRef(selected), forks)
}

func getRef(info berth.Info) SandboxRef { return SandboxRef{info.Task, info.Mount} }

func (m *Manager) buildLineage(
	ctx context.Context, info berth.Info, selected SandboxRef, forks map[SandboxRef][]berth.Info,
) (Lineage, error) {
	ref := getRef(info)
	node := Lineage{
		SandboxRef: ref, State: info.State, Created: info.Created, Selected: ref == selected, Snapshots: []berth.Snapshot{}, Forks: []Lineage{},
	}
	if info.Origin != nil {
		node.OriginSnapshot = info.Origin.Snapshot
	}
	if node.Selected || len(forks[ref]) > 0 {
		snapshots, err := m.listSnapshots(ctx, Address(ref))
		if err != nil && !errors.Is(err, berth.ErrNoSandbox) {
			return node, err
		}
		node.Snapshots = append(node.Snapshots, snapshots...)
	}
	for _, fork := range forks[ref] {
		child, err := m.buildLineage(ctx, fork, selected, forks)
		if err != nil {
			return node, err
		}
		node.Forks = append(node.Forks, child)
	}
	return node, nil
}

func (m *Manager) listSnapshots(ctx context.Context, address Address) ([]berth.Snapshot, error) {
	client, release, err := m.AcquireSandbox(address)
	if err != nil {
		return nil, err
	}
	defer release()
	return client.Snapshots(ctx)
}
