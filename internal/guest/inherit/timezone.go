package inherit

import (
	"os"
	"path/filepath"

	"github.com/berth/berth/internal/wire"
)

// ZoneDirectory is the system's time zone database.
const ZoneDirectory = "/usr/share/zoneinfo"

// applyTimeZone prefers a zone name in TZ, which every runtime reads. Node.js and Java cannot read a path there.
func applyTimeZone(zone *wire.TimeZone, database, directory string) ([]string, error) {
	if zone == nil || zone.Fallback && os.Getenv("TZ") != "" {
		return nil, nil
	}
	byName := []string{"TZ=" + zone.Name}
	if len(zone.Data) == 0 {
		return byName, nil
	}
	if filepath.IsLocal(zone.Name) {
		systemPath := filepath.Join(database, zone.Name)
		if _, err := os.Stat(systemPath); err == nil {
			return byName, nil
		}
		if zone.Install && writePublicFile(systemPath, zone.Data) == nil {
			return byName, nil
		}
	}
	path := filepath.Join(directory, "localtime")
	return []string{"TZ=:" + path}, writePublicFile(path, zone.Data)
}
