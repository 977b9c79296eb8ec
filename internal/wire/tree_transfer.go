package wire

// The methods that move a workspace from one sandbox to another.
const (
	// ExportTree sends a directory in the format that ReplaceTree reads, files of mode 000 included.
	ExportTree Method[TreeRequest, None] = "tree.export"
	// ReplaceTree deletes a directory's contents, and fills it with what ExportTree sent.
	ReplaceTree Method[TreeRequest, None] = "tree.replace"
)

// TreeRequest names a directory, and the paths in it that are neither read nor changed.
type TreeRequest struct {
	PathRef
	// Exclude holds clean paths relative to the directory.
	Exclude []string `json:"exclude,omitempty"`
}
