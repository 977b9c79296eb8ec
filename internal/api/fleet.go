package api

import (
	"github.com/berth/berth"
	"github.com/berth/berth/internal/manager"
)

func listFleetRoutes() []route {
	return []route{
		newRoute("PATCH /sandboxes/{task}", "updateSandbox", "Change a sandbox's labels and TTL without starting it", withSandbox(updateSandbox)),
		newRoute("POST /sandboxes/{task}/pause", "pauseSandbox", "Freeze a sandbox's processes", withSandbox(pauseSandbox)),
		newRoute("POST /sandboxes/{task}/resume", "resumeSandbox", "Continue a paused sandbox's processes", withSandbox(resumeSandbox)),
		newRoute("POST /bulk/stop", "stopSandboxes", "Stop many sandboxes", newBulkHandler(manager.BulkStop)),
		newRoute("POST /bulk/pause", "pauseSandboxes", "Pause many sandboxes", newBulkHandler(manager.BulkPause)),
		newRoute("POST /bulk/resume", "resumeSandboxes", "Resume many sandboxes", newBulkHandler(manager.BulkResume)),
		newRoute("POST /bulk/remove", "removeSandboxes", "Remove many sandboxes", removeSandboxes),
	}
}

func updateSandbox(c *call, s *berth.Sandbox, in manager.UpdateRequest) (berth.Info, error) {
	return c.inspectAfter(s, s.Update(c.detachContext(), in.BuildOptions()))
}

func pauseSandbox(c *call, s *berth.Sandbox, _ none) (berth.Info, error) {
	return c.inspectAfter(s, s.Pause(c.detachContext()))
}

func resumeSandbox(c *call, s *berth.Sandbox, _ none) (berth.Info, error) {
	return c.inspectAfter(s, s.Resume(c.detachContext()))
}

type bulkResultList struct {
	Results []manager.BulkResult `json:"results" doc:"One for each selected sandbox. The status is 200 even if some have failed."`
}

func newBulkHandler(action manager.BulkAction) func(*call, manager.BulkSelector) (bulkResultList, error) {
	return func(c *call, selector manager.BulkSelector) (bulkResultList, error) {
		results, err := c.manager.RunBulk(c.ctx, selector, action)
		for index, result := range results {
			if result.Err != nil {
				results[index].Code = classifyError(result.Err).Code
			}
		}
		return bulkResultList{results}, err
	}
}

type bulkRemoval struct {
	manager.BulkSelector
	Purge bool `json:"purge" doc:"Also delete /workspace, the home directory and the snapshots, even of sandboxes that were removed before."`
}

func removeSandboxes(c *call, in bulkRemoval) (bulkResultList, error) {
	if in.Purge {
		return newBulkHandler(manager.BulkPurge)(c, in.BulkSelector)
	}
	return newBulkHandler(manager.BulkRemove)(c, in.BulkSelector)
}
