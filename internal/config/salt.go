package config

import (
	"os"
	"path/filepath"
)

// SaltName is a file of random text in a named profile's directory.
const SaltName = "salt"

// Owner identifies the profile in the names of its sandboxes. A renamed
// profile's sandboxes may keep their names on an engine, so the salt prevents a later
// profile of the old name from attaching to them. One made by hand has no salt.
func (h Home) Owner() string {
	if h.Profile == DefaultProfile {
		return h.Profile
	}
	salt, _ := os.ReadFile(filepath.Join(h.Dir(), SaltName))
	return h.Profile + string(salt)
}
