package idmap

import "strings"

// KeyHasSubordinateIDs reports whether key is the Key of a mapping that has subordinate ids.
func KeyHasSubordinateIDs(key string) bool { return strings.Contains(key, "-") }
