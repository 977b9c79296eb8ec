package api

import (
	"github.com/berth/berth/internal/manager"
	"github.com/berth/berth/internal/profile"
	"github.com/berth/berth/internal/service"
	"github.com/berth/berth/internal/service/logs"
)

const defaultLogLines = 200

// listHostRoutes act on the host's profiles and services, which no profile's key may.
func listHostRoutes() []route {
	return []route{
		newRoute("GET /profiles", "listProfiles", "List the profiles, with their gateways", listProfiles).requiresSession(),
		newRoute("POST /gateway/{verb}", "controlGateway", "Start, stop or restart the profile's gateway", controlGateway).requiresSession(),
		newRoute("GET /logs/{service}", "getServiceLog", "Search the log of gateway or dashboard, by pages", getServiceLog).requiresSession(),
		newRoute("GET /worker", "getWorker", "Get the profile's worker, and the agents that could be it", getWorker).requiresSession(),
		newRoute("PUT /worker", "setWorker", "Choose the agent that does the profile's tasks", setWorker).requiresSession(),
	}
}

type profileList struct {
	Current  string         `json:"current" doc:"The profile of this request."`
	Profiles []profile.Info `json:"profiles"`
}

func listProfiles(c *call, _ none) (profileList, error) {
	profiles, err := profile.List(c.ctx, c.Home.Root)
	return profileList{Current: c.Home.Profile, Profiles: profiles}, err
}

func controlGateway(c *call, _ none) (service.Status, error) {
	return c.manager.ControlGateway(c.ctx, c.r.PathValue("verb"))
}

type serviceLogQuery struct {
	Lines  int    `query:"lines" doc:"200 by default, 5,000 at most."`
	Level  string `query:"level" enum:"debug,info,warn,error" doc:"The lowest level to return."`
	Search string `query:"search" doc:"Only the lines that contain this, in any case."`
	Before string `query:"before" doc:"The field earlier of a newer page."`
}

type serviceLog logs.Page

func getServiceLog(c *call, in serviceLogQuery) (serviceLog, error) {
	if !c.r.URL.Query().Has("lines") {
		in.Lines = defaultLogLines
	}
	query := logs.PageQuery{Limit: in.Lines, Search: in.Search, Before: in.Before}
	page, err := c.manager.ReadServiceLog(c.r.PathValue("service"), in.Level, query)
	return serviceLog(page), err
}

func getWorker(c *call, _ none) (manager.WorkerSetup, error) { return c.manager.GetWorkerSetup() }

func setWorker(c *call, in manager.WorkerRequest) (none, error) {
	return none{}, c.manager.SetWorker(in)
}
