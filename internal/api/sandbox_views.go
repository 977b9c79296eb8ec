package api

import (
	"github.com/berth/berth"
	"github.com/berth/berth/internal/manager"
)

// listSandboxViewRoutes returns what the dashboard's sandbox pages need beyond the public routes.
func listSandboxViewRoutes() []route {
	const sandbox = "/sandboxes/{task}"
	routes := []route{
		newRoute("GET /search/sandboxes", "searchSandboxes", "Search, sort and count the profile's sandboxes", searchSandboxes),
		newRoute("GET /search/snapshots", "listProfileSnapshots", "List the snapshots of all the profile's sandboxes", listProfileSnapshots),
		newRoute("POST /plans", "planOperation", "Say what an operation would delete and keep", planOperation),
		newRoute("POST /selection/{action}", "runOnSelection", "Stop, pause, resume or remove sandboxes by task and project", runOnSelection),
		newRoute("GET "+sandbox+"/lineage", "getLineage", "Get the tree of snapshots and forks that contains a sandbox", getLineage),
		newRoute("GET "+sandbox+"/search/audit", "searchAudit", "Search a sandbox's audit record", searchAudit),
		newRoute("GET "+sandbox+"/search/jobs", "searchJobs", "Search a sandbox's jobs", withSandbox(searchJobs)),
		newRoute("GET "+sandbox+"/jobs/{job}/matches", "searchJobLog", "Search a job's whole log", withSandbox(searchJobLog)),
		newRoute("POST "+sandbox+"/network/approve", "approveTarget", "Allow a host name that the sandbox was refused",
			withSandbox(approveTarget)),
	}
	for index := range routes {
		routes[index] = routes[index].requiresSession()
	}
	return routes
}

func searchSandboxes(c *call, in manager.SandboxSearch) (manager.SandboxMatches, error) {
	return c.manager.SearchSandboxes(c.ctx, in)
}

type profileSnapshots struct {
	Snapshots []manager.SnapshotRef `json:"snapshots"`
}

func listProfileSnapshots(c *call, _ none) (profileSnapshots, error) {
	snapshots, err := c.manager.ListProfileSnapshots()
	return profileSnapshots{snapshots}, err
}

func planOperation(c *call, in manager.PlanRequest) (manager.OperationPlan, error) {
	return c.manager.PlanRequestedOperation(c.ctx, in)
}

type selectionRequest struct {
	Sandboxes []manager.SandboxRef `json:"sandboxes" required:"true"`
	Purge     bool                 `json:"purge" doc:"With remove, also delete the persistent files and the snapshots."`
}

type selectionResult struct {
	Failures []manager.BulkResult `json:"failures"`
}

var selectionActions = map[string]manager.BulkAction{
	"stop": manager.BulkStop, "pause": manager.BulkPause, "resume": manager.BulkResume, "remove": manager.BulkRemove,
}

func runOnSelection(c *call, in selectionRequest) (selectionResult, error) {
	action, isKnown := selectionActions[c.r.PathValue("action")]
	if !isKnown || in.Purge && action != manager.BulkRemove {
		return selectionResult{}, newInvalidError("action is %.40q; it must be stop, pause, resume or remove, and only remove takes purge",
			c.r.PathValue("action"))
	}
	if in.Purge {
		action = manager.BulkPurge
	}
	failures, err := c.manager.RunOnSelection(c.ctx, in.Sandboxes, action)
	return selectionResult{failures}, err
}

func getLineage(c *call, _ none) (manager.Lineage, error) {
	return c.manager.GetLineage(c.ctx, parseAddress(c.r))
}

func searchAudit(c *call, in manager.AuditSearch) (manager.AuditPage, error) {
	return c.manager.SearchAudit(parseAddress(c.r), in)
}

func searchJobs(c *call, s *berth.Sandbox, in manager.JobSearch) (manager.JobMatches, error) {
	return manager.SearchJobs(c.ctx, s, in)
}

type logSearch struct {
	Search string `query:"search" required:"true" doc:"Each word must occur in a line, in any case."`
}

func searchJobLog(c *call, s *berth.Sandbox, in logSearch) (manager.LogMatches, error) {
	return manager.SearchJobLog(c.ctx, s, c.getJobID(), in.Search)
}

type approval struct {
	Target string `json:"target" required:"true" doc:"The target of one of the network's refusals."`
}

func approveTarget(c *call, s *berth.Sandbox, in approval) (berth.NetworkInfo, error) {
	return c.manager.ApproveRefusedTarget(c.detachContext(), s, in.Target)
}
