package wire

import "slices"

// TemporaryDirs are the directories that a sandbox empties at each start, unless it has a single disk. It must not be changed.
var TemporaryDirs = []string{"/tmp", "/var/tmp"}

// IsTemporaryDir reports whether dir is one of TemporaryDirs.
func IsTemporaryDir(dir string) bool { return slices.Contains(TemporaryDirs, dir) }
