package layer

// The operations of berth-layers that this package runs. Lists of layer directories are lowest first.
const (
	// OperationRemove takes a list of paths.
	OperationRemove = "remove"
	// OperationRename takes a RenameRequest.
	OperationRename = "rename"
	// OperationResetOwners takes the path of a directory, and gives it and everything below it to id 0.
	OperationResetOwners = "reset-owners"
	// OperationMeasure takes a list of paths, and returns their Usage.
	OperationMeasure = "measure"
	// OperationSave takes a SaveRequest and returns a SaveResult. It reads the old index from stdin, and writes the new one to stdout.
	OperationSave = "save"
	// OperationMerge takes a MergeRequest.
	OperationMerge = "merge"
	// OperationMaterialize takes a MaterializeRequest, and writes an index to stdout.
	OperationMaterialize = "materialize"
	// OperationCopyRoot takes a MaterializeRequest, and copies only the attributes of the root directory.
	OperationCopyRoot = "copy-root"
	// OperationPack takes a PackRequest, and writes a tar archive to stdout.
	OperationPack = "pack"
)

// Usage is the size of a tree.
type Usage struct {
	// EntryCount is the number of directory entries below the root.
	EntryCount int64
	// ContentBytes is the sum of the sizes of those that are regular files.
	ContentBytes int64
	// AllocatedBytes is the disk space, with each inode counted once.
	AllocatedBytes int64
}

// RenameRequest renames OldPath to NewPath.
type RenameRequest struct{ OldPath, NewPath string }

// SaveRequest writes the changes of LiveDir to TargetDir.
type SaveRequest struct {
	LiveDir, TargetDir string
	// IsUpper means that LiveDir is the upper directory of an overlay on BaseDirs.
	IsUpper  bool
	BaseDirs []string
	// IndexedDirs is the chain that the old index describes.
	IndexedDirs []string
}

// SaveResult describes what a SaveRequest wrote.
type SaveResult struct {
	// IsIncremental means that the old index was valid, so that the new layer belongs on IndexedDirs and not on BaseDirs.
	IsIncremental bool
	// IsChanged is false if the new layer is not needed.
	IsChanged bool
	// Usage is that of TargetDir.
	Usage Usage
	// LiveBytes is the disk space of LiveDir.
	LiveBytes int64
}

// MergeRequest writes one layer to TargetDir that has the effect of LayerDirs on LowerDirs.
type MergeRequest struct {
	LowerDirs, LayerDirs []string
	TargetDir            string
	// UsesHardLinks links files to those of LayerDirs, where it can, in place of copying them.
	UsesHardLinks bool
}

// MaterializeRequest copies the tree of LayerDirs to TargetDir.
type MaterializeRequest struct {
	LayerDirs []string
	TargetDir string
}

// PackRequest is PackOptions with the layers' directories.
type PackRequest struct {
	LowerDirs, LayerDirs []string
	Prefix               string
	// IsPlainArchive writes an ordinary tar instead of an OCI layer, so no name is reserved. It requires empty LowerDirs.
	IsPlainArchive bool
}
