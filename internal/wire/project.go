package wire

// The methods on the copy of a project. Their data is a list of entries in the format of package worktree.
// The guest reads all of its input before it writes any output, and keeps no state between calls.
const (
	// ScanProject takes the files that the host expects, with their sizes and stamps. It returns each one whose stamp
	// differs, with a digest if the size does not, and every other file that is not ignored.
	ScanProject Method[ProjectRequest, None] = "project.scan"
	// ReadProject takes paths, and returns the entry and the content of each.
	ReadProject Method[ProjectRequest, None] = "project.read"
	// WriteProject takes entries with their content, and returns each entry as written. It deletes an absent entry.
	WriteProject Method[ProjectRequest, None] = "project.write"
)

// ProjectRequest locates the copy of a project, or a directory of it.
type ProjectRequest struct {
	Dir []byte `json:"dir"`
	// Exclude lists the mount points below Dir, relative to it. They are never read or written.
	Exclude []string `json:"exclude,omitempty"`
	// Include holds the patterns of the ignored files that ScanProject reports too.
	Include []string `json:"include,omitempty"`
	// Replace makes WriteProject empty Dir first. Otherwise all files are staged, and then each is replaced atomically, and only
	// if it has the entry's Stamp, which is zero for a file that must not exist.
	Replace bool `json:"replace,omitempty"`
	// Force makes WriteProject ignore the stamps.
	Force bool `json:"force,omitempty"`
}
