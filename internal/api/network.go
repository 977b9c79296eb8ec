package api

import (
	"github.com/berth/berth"
	"github.com/berth/berth/internal/manager"
)

func listNetworkRoutes() []route {
	const network = "/sandboxes/{task}/network"
	return []route{
		newRoute("GET "+network, "getNetwork", "Describe what a sandbox may reach, and what it was refused", withSandbox(getNetwork)),
		newRoute("POST "+network+"/allow", "allowEntries", "Allow entries at once, within the profile's policy", withSandbox(allowEntries)),
		newRoute("POST "+network+"/deny", "denyEntries", "Deny entries at once, and end open connections to them", withSandbox(denyEntries)),
	}
}

func getNetwork(c *call, s *berth.Sandbox, _ none) (berth.NetworkInfo, error) {
	return s.InspectNetwork(c.ctx)
}

func allowEntries(c *call, s *berth.Sandbox, in manager.NetworkRequest) (berth.NetworkInfo, error) {
	return c.manager.AllowEntries(c.detachContext(), s, in)
}

func denyEntries(c *call, s *berth.Sandbox, in manager.NetworkRequest) (berth.NetworkInfo, error) {
	return manager.DenyEntries(c.detachContext(), s, in)
}
