package api

import (
	"net/http"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/manager"
)

func listSnapshotRoutes() []route {
	const snapshots = "/sandboxes/{task}/snapshots"
	return []route{
		newRoute("GET "+snapshots, "listSnapshots", "List a sandbox's snapshots, the oldest first", withSandbox(listSnapshots)),
		newRoute("POST "+snapshots, "saveSnapshot", "Save a sandbox's files, packages and shell state",
			withSandbox(saveSnapshot)).withCreatedStatus(),
		newRoute("POST "+snapshots+"/{name}/restore", "restoreSnapshot", "End a sandbox's processes, and put it back as a snapshot has it",
			withSandbox(restoreSnapshot)),
		newRoute("DELETE "+snapshots+"/{name}", "deleteSnapshot", "Delete a snapshot", withSandbox(deleteSnapshot)),
		newRoute("POST /sandboxes/{task}/fork", "forkSandbox", "Make a new task's sandbox as a copy, without the processes",
			withSandbox(forkSandbox)).withCreatedStatus(),
		newRoute("POST /sandboxes/{task}/forks", "forkSandboxMany", "Make many copies, all or none",
			withSandbox(forkSandboxMany)).withCreatedStatus(),
	}
}

type snapshotList struct {
	Snapshots []berth.Snapshot `json:"snapshots"`
}

func listSnapshots(c *call, s *berth.Sandbox, _ none) (snapshotList, error) {
	snapshots, err := s.Snapshots(c.ctx)
	return snapshotList{ensureNonNil(snapshots)}, err
}

type newSnapshot struct {
	Name string `json:"name" required:"true"`
}

func saveSnapshot(c *call, s *berth.Sandbox, in newSnapshot) (manager.SavedSnapshot, error) {
	options, err := c.manager.BuildOptions(parseAddress(c.r))
	if err != nil {
		return manager.SavedSnapshot{}, err
	}
	return manager.SaveSnapshot(c.detachContext(), s, options, in.Name)
}

// restoreSnapshot sends a body only if there is a mount to report.
func restoreSnapshot(c *call, s *berth.Sandbox, _ none) (manager.RestoredSnapshot, error) {
	options, err := c.manager.BuildOptions(parseAddress(c.r))
	if err != nil {
		return manager.RestoredSnapshot{}, err
	}
	restored, err := manager.RestoreSnapshot(c.detachContext(), s, options, c.r.PathValue("name"))
	if len(restored.ExcludedMounts) == 0 {
		c.status = http.StatusNoContent
	}
	return restored, err
}

func deleteSnapshot(c *call, s *berth.Sandbox, _ none) (none, error) {
	return none{}, s.DeleteSnapshot(c.detachContext(), c.r.PathValue("name"))
}

type fork struct {
	Task string `json:"task" required:"true" doc:"The copy's id."`
	manager.ForkRequest
}

func forkSandbox(c *call, s *berth.Sandbox, in fork) (berth.Info, error) {
	return c.manager.ForkSandbox(c.ctx, s, in.Task, in.ForkRequest)
}

type forkBatch struct {
	Task  string `json:"task" required:"true" doc:"The copies' ids are this, a dash and a number from 1 to count."`
	Count int    `json:"count" required:"true" doc:"From 1 to 1000."`
	manager.ForkRequest
}

type forkList struct {
	Sandboxes []berth.Info `json:"sandboxes"`
}

func forkSandboxMany(c *call, s *berth.Sandbox, in forkBatch) (forkList, error) {
	infos, err := c.manager.ForkSandboxMany(c.ctx, s, in.Task, in.Count, in.ForkRequest)
	return forkList{infos}, err
}
