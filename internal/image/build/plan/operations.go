package plan

// The operations of the berth-images program that a build uses. All but OperationPlan run as root of a user namespace.
const (
	// OperationPlan reads a Request from stdin, and writes Message values to stdout.
	OperationPlan = "build-plan"
	// OperationRead takes a ReadRequest, and returns the digest of the files.
	OperationRead = "build-read"
	// OperationWrite takes a WriteRequest, and returns a WriteResult.
	OperationWrite = "build-write"
	// OperationResolve takes a PathsRequest, and returns its Paths without symbolic links.
	OperationResolve = "build-resolve"
	// OperationClean takes a PathsRequest, and deletes from OutputDir what only served as a mount point at Paths.
	OperationClean = "build-clean"
)

// ReadRequest selects files of a chain of layers.
type ReadRequest struct {
	// LayerDirs are the directories of the layers, lowest first.
	LayerDirs []string
	Selection Selection
	// WritesArchive sends the files to stdout, as tar entries without the end marker.
	WritesArchive bool
}

// WriteRequest writes the tar entries on stdin into the empty directory OutputDir, as a layer above BaseDirs.
type WriteRequest struct {
	BaseDirs    []string
	OutputDir   string
	Destination Destination
	// HasSingleID means that every file belongs to id 0.
	HasSingleID bool
}

// WriteResult is the result of a WriteRequest.
type WriteResult struct {
	// HasChanges is false if the layer would change nothing.
	HasChanges bool
	Warnings   []string
}

// PathsRequest names absolute paths in the root file system that the layers in BaseDirs form.
type PathsRequest struct {
	BaseDirs  []string
	OutputDir string
	Paths     []string
}
