package fstree

import (
	"slices"
	"strings"
)

// IsWithin reports whether path is dir or is below it. Both must be clean, and either both absolute or both relative.
func IsWithin(path, dir string) bool {
	rest, hasPrefix := strings.CutPrefix(path, strings.TrimSuffix(dir, "/"))
	return hasPrefix && (rest == "" || rest[0] == '/')
}

// IsBelow is IsWithin, except that it is false for dir itself.
func IsBelow(path, dir string) bool { return path != dir && IsWithin(path, dir) }

// IsWithinAny reports whether path is within one of dirs. It ignores an empty one.
func IsWithinAny(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return dir != "" && IsWithin(path, dir) })
}
