package wire

import "io/fs"

// The methods that keep copies of the host's files in a sandbox that cannot mount them.
const (
	// MirrorCompare creates the listed directories and links, deletes what is no
	// longer listed, and returns the paths of the files that differ.
	MirrorCompare Method[MirrorRequest, [][]byte] = "mirror.compare"
	// MirrorWrite replaces files with those in the call's data, a tar stream
	// whose names are paths that MirrorCompare returned.
	MirrorWrite Method[None, None] = "mirror.write"
)

// MirrorMarkerDir is where, in the sandbox's home, the guest records which paths hold
// copies: one directory for each, with a file for each owner that holds the path.
const MirrorMarkerDir = ".berth-remote/copies"

// MirrorDisplacedSuffix is appended to the name of what was at a copy's path.
const MirrorDisplacedSuffix = ".berth-hidden"

// MirrorRequest lists everything that one owner wants copied.
type MirrorRequest struct {
	// Owner distinguishes the sandboxes that share a home, or the machines that share a sandbox.
	Owner string `json:"owner"`
	// Displace renames what exists at a copy's path. Otherwise that is a Conflict.
	Displace bool `json:"displace,omitempty"`
	// DeleteOnStop has the guest delete the copies when it stops.
	DeleteOnStop bool `json:"delete_on_stop,omitempty"`
	// Targets are the tops of the copies. A relative path starts at the home.
	Targets []string `json:"targets"`
	// Mounts are volumes with files of their own, which may be where a copy once was.
	Mounts []string `json:"mounts,omitempty"`
	// Entries come after their directories, and include the targets that exist.
	Entries []MirrorEntry `json:"entries"`
}

// MirrorEntry is a directory, a regular file or a symbolic link.
type MirrorEntry struct {
	Path []byte      `json:"p"`
	Mode fs.FileMode `json:"m"`
	Size int64       `json:"s,omitempty"`
	// Time is that of the last change, in Unix nanoseconds.
	Time int64  `json:"t,omitempty"`
	Link []byte `json:"l,omitempty"`
}
