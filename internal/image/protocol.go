package image

import (
	"github.com/berth/berth/internal/secret"
	"github.com/berth/berth/internal/snapshot/layer"
	"github.com/berth/berth/internal/wire"
)

// The descriptors of `berth-images transfer`. Its standard input and output carry an archive.
const (
	// RequestFD carries one Request. The program cancels the transfer when the descriptor reaches its end.
	RequestFD = 3
	// EventFD carries Events, of which the last has a result or an error.
	EventFD = 4
)

// Operation selects what a Request does.
type Operation string

// The operations of berth-images.
const (
	// OperationPull stores the image Source of a registry under that name.
	OperationPull Operation = "pull"
	// OperationImport stores the archive on the standard input under Target.
	OperationImport Operation = "import"
	// OperationRemap unpacks the image Source again, under the current id mapping.
	OperationRemap Operation = "remap"
	// OperationPush uploads the image Source as Target.
	OperationPush Operation = "push"
	// OperationSave writes the image Source to the standard output.
	OperationSave Operation = "save"
	// OperationCompose stores Composition under Target.
	OperationCompose Operation = "compose"
)

// Request is the input of berth-images.
type Request struct {
	Operation Operation
	// SandboxRoot is the argument of Open, and LayersProgram is the path of berth-layers.
	SandboxRoot, LayersProgram string
	Source, Target             string
	Composition                *Composition
}

// Composition describes an image that is made of a sandbox's trees.
type Composition struct {
	// RootLayers is the chain of the root file system.
	RootLayers layer.Chain
	// EngineImage, if set, names the root file system in an engine. Its archive is on the standard input, and replaces RootLayers.
	EngineImage string
	// BaseLayerCount is how many of the root's layers are those of the sandbox's image. The others are its changes.
	BaseLayerCount int
	Config         Config
	// Trees become one layer each, above the root's.
	Trees []Tree
	// ExcludedPaths are absolute paths of Berth's own, which are left out of the changes with all below them.
	ExcludedPaths []string
	// Secrets are values that no file in the changes or in Trees may contain.
	Secrets secret.Set
}

// Tree is a directory of a sandbox that is apart from its root file system.
type Tree struct {
	// Target is its absolute path in the image. The tree replaces what lower layers have there.
	Target string
	Layers layer.Chain
	// ArchivePath, if set, replaces Layers. It names a tar archive whose first entry is the tree's root directory.
	ArchivePath string
	// UID and GID replace id 0 as the owner. They are for a sandbox that could not run as its image's user.
	UID, GID int
}

// Event is an output of berth-images.
type Event struct {
	// Progress is a line for the user. One that IsTransient is replaced by the next, and is shown only on a terminal.
	Progress    string `json:",omitempty"`
	IsTransient bool   `json:",omitempty"`
	// Result is the image that was stored or read. After a push its Name and Digest are those in the registry.
	Result *Image      `json:",omitempty"`
	Error  *wire.Error `json:",omitempty"`
}
