package wire

// The methods by which the archive driver saves and restores a persistent directory. They are answered
// before Boot and during a Hold. None reads or changes a mount in the directory, or an excluded path.
const (
	// SaveDirectory sends the directory as an archive.
	SaveDirectory Method[DirectoryRequest, None] = "directory.save"
	// StageDirectory extracts the archive in the call's data beside the directory's contents, in place of any earlier one.
	StageDirectory Method[DirectoryRequest, None] = "directory.stage"
	// CommitDirectory deletes the directory's contents, and moves in what is staged. It is rejected after Boot.
	CommitDirectory Method[DirectoryRequest, CommitResult] = "directory.commit"
	// CleanDirectory deletes what is staged.
	CleanDirectory Method[DirectoryRequest, None] = "directory.clean"
)

// DirectoryRequest names a persistent directory. Its paths are absolute, or start with "~/".
type DirectoryRequest struct {
	// Dir is empty for the guest's state directory.
	Dir     string   `json:"dir,omitempty"`
	Exclude []string `json:"exclude,omitempty"`
	// SnapshotID identifies the archive that is staged or committed.
	SnapshotID string `json:"snapshot_id,omitempty"`
	// Verify has CommitDirectory check that nothing has changed the staged files.
	Verify bool `json:"verify,omitempty"`
	// OldText, if set, is replaced with NewText in the committed records of shells, jobs and code contexts.
	OldText string `json:"old_text,omitempty"`
	NewText string `json:"new_text,omitempty"`
}

// CommitResult is the outcome of CommitDirectory.
type CommitResult struct {
	// IsCommitted is false, and the directory is left empty, if the archive was not staged or has been changed since.
	IsCommitted bool `json:"committed"`
}
