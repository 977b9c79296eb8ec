// Package hostenv collects what a sandbox inherits from its host: trusted certificate authorities and the time zone.
package hostenv

import (
	"slices"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/guest/inherit"
	"github.com/berth/berth/internal/wire"
)

// Collect returns what a sandbox with capabilities inherits. Each warning names a setting that cannot be used.
func Collect(c *config.Config, capabilities backend.Capabilities) (inherited wire.Inherited, warnings []string) {
	warn := func(err error) { warnings = append(warnings, err.Error()) }
	if !capabilities.IsHostFileSystem() { // or its commands have the host's own variables and files
		inherited.Trust = collectTrust(c, capabilities.HostSystem, warn)
	}
	inherited.TimeZone = findExplicitZone(c, warn)
	if inherited.TimeZone == nil && capabilities.Images {
		inherited.TimeZone = findSystemZone(systemZonePath)
	}
	if inherited.TimeZone != nil {
		inherited.TimeZone.Install = capabilities.Images
	}
	return inherited, warnings
}

// zoneVariables select the time zone, and the database that it is read from.
var zoneVariables = []string{"TZ", "TZDIR", "BERTH_TIMEZONE", "HERMES_TIMEZONE"}

// ListVariables returns the names of the environment variables that Collect reads.
func ListVariables() []string {
	return slices.Concat(zoneVariables, inherit.BundleVariables, extraBundleVariables, directoryVariables)
}
