// Package impact plans what an operation on a sandbox deletes and what it keeps.
// It takes plain data and does no I/O, so that every front end can show the same plan.
package impact

import (
	"fmt"
	"slices"

	"github.com/berth/berth/internal/backend"
)

// Operation is a change to a sandbox that can delete something.
type Operation string

// The operations that PlanOperation knows.
const (
	Stop            Operation = "stop"
	Recreate        Operation = "recreate"
	Reset           Operation = "reset"
	ResetPurge      Operation = "reset-purge"
	Remove          Operation = "rm"
	RemovePurge     Operation = "rm-purge"
	Prune           Operation = "prune"
	RestoreSnapshot Operation = "snapshot-restore"
	DeleteSnapshot  Operation = "snapshot-rm"
	DeleteProfile   Operation = "profile-delete"
)

// Kind is a class of resource.
type Kind string

// The kinds of resource in a Plan.
const (
	KindProcesses  Kind = "processes"
	KindShellState Kind = "shell_state"
	KindTemporary  Kind = "temporary_files"
	KindWorkspace  Kind = "workspace"
	KindHome       Kind = "home"
	KindPackages   Kind = "packages"
	KindHostFiles  Kind = "host_files"
	KindSnapshot   Kind = "snapshot"
	KindMount      Kind = "mount"
	KindProfile    Kind = "profile"
)

// Mount is a host path or a named volume that is mounted in a sandbox.
type Mount struct {
	Source string `json:"source"`
	Target string `json:"target"`
}

func (m Mount) String() string { return fmt.Sprintf("%s (mounted at %s)", m.Source, m.Target) }

// Sandbox is what a plan depends on.
type Sandbox struct {
	backend.Capabilities
	// SnapshotsHoldPackages means that a snapshot covers every file. Otherwise it covers only the persistent directories.
	SnapshotsHoldPackages bool
	// Removed means that only the persistent files and the snapshots remain.
	Removed bool
	// InMemory means that /workspace and the home directory are on tmpfs.
	InMemory bool
	// ImageChanges means that the current settings name another image than the sandbox has.
	ImageChanges bool
	Mounts       []Mount
	Snapshots    []string
}

// Request is an operation and the sandboxes that it applies to.
type Request struct {
	Operation Operation
	// Snapshot is the name of the snapshot that DeleteSnapshot deletes.
	Snapshot  string
	Sandboxes []Sandbox
}

// Resource is one thing that an operation deletes or keeps.
type Resource struct {
	Kind        Kind   `json:"kind"`
	Description string `json:"description"`
}

// Plan is the effect of an operation. What RestoreSnapshot deletes, it replaces with the snapshot's copy, if that has one.
type Plan struct {
	Deletes []Resource `json:"deletes"`
	Keeps   []Resource `json:"keeps"`
}

// DeletesAny reports whether the plan deletes a resource of one of the kinds.
func (p Plan) DeletesAny(kinds ...Kind) bool {
	return slices.ContainsFunc(p.Deletes, func(r Resource) bool { return slices.Contains(kinds, r.Kind) })
}

// PlanOperation returns the effect of a request. A resource that several sandboxes have is listed once.
func PlanOperation(request Request) Plan {
	plan := Plan{Deletes: []Resource{}, Keeps: []Resource{}}
	if request.Operation == DeleteProfile {
		plan.add(KindProfile, "the profile's settings, secrets, audit records, logs and gateway", true)
	}
	for _, sandbox := range request.Sandboxes {
		plan.addContents(request.Operation, sandbox)
		for _, name := range sandbox.Snapshots {
			named := request.Operation == DeleteSnapshot && name == request.Snapshot
			plan.add(KindSnapshot, fmt.Sprintf("snapshot %q", name), named || request.Operation.isOneOf(RemovePurge, Prune, DeleteProfile))
		}
		for _, mount := range sandbox.Mounts {
			plan.add(KindMount, mount.String(), false)
		}
	}
	return plan
}

func (p *Plan) add(kind Kind, description string, deleted bool) {
	list := &p.Keeps
	if deleted {
		list = &p.Deletes
	}
	if resource := (Resource{kind, description}); !slices.Contains(*list, resource) {
		*list = append(*list, resource)
	}
}

func (o Operation) isOneOf(operations ...Operation) bool { return slices.Contains(operations, o) }

func (s Sandbox) hasMountAt(target string) bool {
	return slices.ContainsFunc(s.Mounts, func(m Mount) bool { return m.Target == target })
}

// addContents adds the processes and files of one sandbox.
func (p *Plan) addContents(operation Operation, sandbox Sandbox) {
	purges := operation.isOneOf(ResetPurge, RemovePurge, Prune, DeleteProfile, RestoreSnapshot)
	resets := purges || operation.isOneOf(Reset, Remove)
	stops := operation == Stop
	recreates := operation == Recreate
	// Where snapshots hold packages, Recreate saves one before it changes the image.
	reimages := recreates && sandbox.ImageChanges && !sandbox.SnapshotsHoldPackages
	deletesMachine := stops && sandbox.InMemory && sandbox.StopDeletesEphemeralMachine

	if !sandbox.Removed {
		p.add(KindProcesses, "running processes", operation != DeleteSnapshot)
		p.add(KindShellState, "shell state and job logs", resets || reimages || deletesMachine)
	}
	if sandbox.SharedFileSystem {
		if sandbox.TaskDirectory {
			p.add(KindWorkspace, "the task's directory on the remote host", purges)
		}
		p.add(KindHostFiles, "the host's own files and packages", false)
		return
	}

	deletesFiles := purges || sandbox.InMemory && (resets || stops)
	if !sandbox.hasMountAt("/workspace") {
		p.add(KindWorkspace, "/workspace", deletesFiles)
	}
	if !sandbox.hasMountAt("/root") {
		p.add(KindHome, "the home directory", deletesFiles)
	}
	if sandbox.Removed {
		return
	}
	if !sandbox.SingleDisk {
		p.add(KindTemporary, "/tmp and /var/tmp", resets || stops)
	}
	deletesPackages := resets || reimages || deletesMachine ||
		stops && sandbox.StopDeletesPackages || recreates && sandbox.RecreateDeletesPackages
	description := "installed packages and all other files"
	if operation == RestoreSnapshot && !sandbox.SnapshotsHoldPackages { // the restore only stops the sandbox
		deletesPackages = sandbox.StopDeletesPackages
		description += ", which are not in the snapshot"
	}
	if sandbox.Images { // otherwise packages are in the home directory
		p.add(KindPackages, description, deletesPackages)
	}
}
