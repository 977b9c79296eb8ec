package api

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/manager"
)

func listSandboxRoutes() []route {
	return slices.Concat([]route{
		newRoute("GET /sandboxes", "listSandboxes", "List the profile's sandboxes", listSandboxes),
		newRoute("POST /sandboxes", "createSandbox", "Make a sandbox; with only a task, one that exists is returned with 200",
			createSandbox).withCreatedStatus(),
		newRoute("GET /sandboxes/{task}", "getSandbox", "Describe a sandbox without starting it", getSandbox),
		newRoute("DELETE /sandboxes/{task}", "deleteSandbox", "Remove a sandbox", deleteSandbox),
		newRoute("POST /sandboxes/{task}/stop", "stopSandbox", "End a sandbox's processes; the next call starts it again",
			withSandbox(stopSandbox)),
		newRoute("POST /sandboxes/{task}/reset", "resetSandbox", "Start a sandbox from its image again", withSandbox(resetSandbox)),
		newRoute("GET /sandboxes/{task}/usage", "getUsage", "Measure a sandbox without starting it", withSandbox(getUsage)),
		newRoute("GET /sandboxes/{task}/metrics", "getMetrics", "List samples of a sandbox's CPU, memory and disk", withSandbox(getMetrics)).
			withDescription("It has up to an hour of samples, five seconds apart."),
		newRoute("GET /sandboxes/{task}/disk", "getDiskUsage", "Measure a sandbox's files, which can take seconds", withSandbox(getDiskUsage)),
		newRoute("GET /sandboxes/{task}/audit", "getAudit", "Read the end of a sandbox's audit record, the oldest first", getAudit),
	}, listFleetRoutes(), listSandboxViewRoutes())
}

// parseAddress reads the path's {task}. Clients rewrite an id such as ".." in a
// path, so the query may give it instead.
func parseAddress(r *http.Request) manager.Address {
	query := r.URL.Query()
	return manager.Address{Task: cmp.Or(query.Get("task"), r.PathValue("task")), Mount: query.Get("mount")}
}

// withSandbox passes a handler the pooled client of its request's sandbox.
func withSandbox[In, Out any](fn func(*call, *berth.Sandbox, In) (Out, error)) func(*call, In) (Out, error) {
	return func(c *call, in In) (out Out, err error) {
		sandbox, release, err := c.manager.AcquireSandbox(parseAddress(c.r))
		if err != nil {
			return out, err
		}
		defer release()
		out, err = fn(c, sandbox, in)
		return out, maskFailure(getMasker(sandbox, in), err)
	}
}

// getMasker returns the sandbox's masker if input sets mask, and otherwise one that changes nothing.
func getMasker(sandbox *berth.Sandbox, input any) manager.Masker {
	if request, hasMask := input.(interface{ isMasked() bool }); hasMask && request.isMasked() {
		return sandbox.Mask
	}
	return func(text string) string { return text }
}

// maskFailure masks the message of err, which may be nil, and keeps its status and code.
func maskFailure(mask manager.Masker, err error) error {
	if err == nil {
		return nil
	}
	masked := *classifyError(err)
	if masked.Message = mask(masked.Message); masked.Message == err.Error() {
		return err
	}
	return &masked
}

// detachContext is for a lifecycle operation, which continues if the caller disconnects.
func (c *call) detachContext() context.Context { return context.WithoutCancel(c.ctx) }

type sandboxList struct {
	Sandboxes  []berth.Info `json:"sandboxes"`
	Warning    string       `json:"warning,omitempty" doc:"Why some states are unknown."`
	NextCursor string       `json:"next_cursor,omitempty" doc:"The cursor of the next page, if there is one."`
}

func listSandboxes(c *call, in manager.ListRequest) (sandboxList, error) {
	query, err := in.BuildQuery()
	if err != nil {
		return sandboxList{}, err
	}
	page, err := c.manager.ListSandboxPage(c.ctx, query)
	list := sandboxList{Sandboxes: page.Sandboxes, NextCursor: page.NextCursor}
	if err != nil && len(list.Sandboxes) > 0 {
		list.Warning = err.Error()
		return list, nil
	}
	return list, err
}

func createSandbox(c *call, in manager.SandboxRequest) (berth.Info, error) {
	info, isNew, err := c.manager.CreateSandbox(c.ctx, in)
	if !isNew {
		c.status = http.StatusOK
	}
	return info, err
}

func getSandbox(c *call, _ none) (berth.Info, error) {
	return c.manager.InspectSandbox(c.ctx, parseAddress(c.r))
}

type deletion struct {
	Purge bool `query:"purge" doc:"Also delete /workspace and the home directory, which are otherwise kept for the task's next sandbox."`
}

func deleteSandbox(c *call, in deletion) (none, error) {
	return none{}, c.manager.DeleteSandbox(c.ctx, parseAddress(c.r), berth.RemoveOptions{Purge: in.Purge})
}

func stopSandbox(c *call, s *berth.Sandbox, _ none) (none, error) {
	return none{}, s.Stop(c.detachContext())
}

type reset struct {
	Purge bool `json:"purge" doc:"Also empty /workspace and the home directory."`
}

func resetSandbox(c *call, s *berth.Sandbox, in reset) (berth.Info, error) {
	return c.inspectAfter(s, s.Reset(c.detachContext(), berth.ResetOptions{Purge: in.Purge}))
}

// inspectAfter describes the sandbox, unless the operation that changed it has failed with err.
func (c *call) inspectAfter(s *berth.Sandbox, err error) (berth.Info, error) {
	if err != nil {
		return berth.Info{}, err
	}
	return s.Inspect(c.ctx)
}

func getUsage(c *call, s *berth.Sandbox, _ none) (berth.Usage, error) { return s.Usage(c.ctx) }

type diskUsage struct {
	Bytes int64 `json:"bytes"`
}

func getDiskUsage(c *call, s *berth.Sandbox, _ none) (diskUsage, error) {
	size, err := s.DiskUsage(c.ctx)
	return diskUsage{size}, err
}

const defaultAuditLimit = 1000

type auditQuery struct {
	Limit int `query:"limit" doc:"How many events: 1,000 by default."`
}

type auditRecord struct {
	Events []berth.AuditEvent `json:"events"`
	More   bool               `json:"more" doc:"There are earlier events."`
}

func getAudit(c *call, in auditQuery) (auditRecord, error) {
	events, hasMore, err := c.manager.ReadAudit(parseAddress(c.r), cmp.Or(in.Limit, defaultAuditLimit))
	return auditRecord{ensureNonNil(events), hasMore}, err
}
