package hostenv

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/guest/inherit"
	"github.com/berth/berth/internal/wire"
)

const (
	systemZonePath = "/etc/localtime"
	// maxZoneSize is far above the size of any TZif file.
	maxZoneSize = 64 << 10
)

// findExplicitZone returns the zone of the timezone setting, else of TZ, or nil if neither is set.
func findExplicitZone(c *config.Config, warn func(error)) *wire.TimeZone {
	if c.Timezone != "" {
		// A host without a zone database cannot validate the name, and the image may have it.
		if _, err := time.LoadLocation(c.Timezone); err == nil || len(listFiles(getZoneDirectory())) == 0 {
			return loadZone(c.Timezone)
		}
		warn(fmt.Errorf("timezone %q is not an IANA name such as Europe/Paris, so the sandbox has the host's time zone", c.Timezone))
	}
	value, isSet := c.Lookup("TZ")
	if !isSet {
		return nil
	}
	return loadZone(cmp.Or(strings.TrimPrefix(value, ":"), "UTC"))
}

// findSystemZone returns the zone of the file at path, or nil if that is UTC, as an image's is.
func findSystemZone(path string) *wire.TimeZone {
	zone := loadZone(path)
	if len(zone.Data) == 0 || bytes.HasSuffix(zone.Data, []byte("\nUTC0\n")) {
		return nil
	}
	zone.Fallback = true
	return zone
}

// loadZone reads a value of TZ: a zone name, the absolute path of a zone file, or a POSIX rule.
func loadZone(value string) *wire.TimeZone {
	if !filepath.IsAbs(value) {
		return &wire.TimeZone{Name: value, Data: readZoneFile(filepath.Join(getZoneDirectory(), value))}
	}
	zone := &wire.TimeZone{Data: readZoneFile(value)}
	if target, err := filepath.EvalSymlinks(value); err == nil {
		// macOS has zoneinfo.default beside zoneinfo.
		_, rest, _ := strings.Cut(target, "/zoneinfo")
		_, zone.Name, _ = strings.Cut(rest, "/")
	}
	return zone
}

func getZoneDirectory() string { return cmp.Or(os.Getenv("TZDIR"), inherit.ZoneDirectory) }

// readZoneFile returns nil unless path is a TZif file, so that no other file of the host enters a sandbox.
func readZoneFile(path string) []byte {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > maxZoneSize {
		return nil
	}
	data, err := os.ReadFile(path) //nolint:gosec // the user names the file
	if err != nil || !bytes.HasPrefix(data, []byte("TZif")) {
		return nil
	}
	return data
}
