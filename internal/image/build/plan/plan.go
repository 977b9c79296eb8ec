// Package plan describes a build as stages of steps, with every variable expanded.
// The berth-images program derives a plan from a Dockerfile, and package build executes it.
package plan

import (
	"encoding/json"
	"fmt"
)

// NoStage is a stage index that refers to no stage. As the source of files, it means the build context.
const NoStage = -1

// Request is the input of planning.
type Request struct {
	// FileName is the Dockerfile's name in errors.
	FileName   string
	Dockerfile []byte
	// Target is the name of the final stage. Empty means the last one.
	Target string
	Args   map[string]string
}

// Message is one output of the planner, and has one field set. The reply to Image is an ImageReply.
type Message struct {
	// Image requests the configuration of the image with this name.
	Image string `json:",omitempty"`
	Plan  *Plan  `json:",omitempty"`
	Error *Error `json:",omitempty"`
}

// ImageReply is an image's configuration, or the reason why it is unavailable.
type ImageReply struct {
	Config json.RawMessage `json:",omitempty"`
	Error  string          `json:",omitempty"`
}

// Error is a fault in a Dockerfile.
type Error struct {
	FileName string
	// Line is 0 for a fault of the whole file.
	Line    int
	Message string
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return e.FileName + ": " + e.Message
	}
	return fmt.Sprintf("%s line %d: %s", e.FileName, e.Line, e.Message)
}

// Plan holds the stages that the target needs. Each refers only to earlier ones, and the last is the target.
type Plan struct {
	Stages []Stage
	// Config is the OCI configuration of the target.
	Config json.RawMessage
}

// Stage is a root file system: that of Image, of the stage at index Parent, or else an empty one, changed by Steps.
type Stage struct {
	Name   string
	Image  string
	Parent int
	Steps  []Step
}

// Step is an instruction that changes files. Either Run or Copy is set.
type Step struct {
	Line int
	// Text is the instruction as it is written.
	Text string
	Run  *Run
	Copy *Copy
}

// Run is a command.
type Run struct {
	Args       []string
	Env        []string
	User       string
	WorkingDir string
	Mounts     []Mount
	// Script, if set, is an executable file that Args find in ScriptDir.
	Script    *InlineFile
	IsOffline bool
}

// ScriptDir is the directory of Run.Script.
const ScriptDir = "/dev/pipes"

// MountType is the type of a Mount.
type MountType string

// The supported types of `RUN --mount`.
const (
	MountBind  MountType = "bind"
	MountCache MountType = "cache"
	MountTmpfs MountType = "tmpfs"
)

// Mount is one `RUN --mount`.
type Mount struct {
	Type     MountType
	Target   string
	ReadOnly bool
	// Source, if set, is the content of a bind mount, or the initial content of a cache.
	Source *Selection
	// CacheID, Owner and Mode together identify a cache.
	CacheID, Owner, Mode string
	// IsExclusive keeps other steps from using the cache at the same time.
	IsExclusive bool
	// Size limits a tmpfs, in bytes. Zero is the default.
	Size int64
}

// Copy is COPY, ADD or WORKDIR.
type Copy struct {
	Selection   Selection
	Downloads   []Download
	InlineFiles []InlineFile
	Destination Destination
}

// Selection names files of the build context or of a stage.
type Selection struct {
	Stage int
	// Paths may contain wildcards.
	Paths []string
	// Exclude holds patterns, relative to each of Paths.
	Exclude []string
	// KeepParents copies each path with its parent directories, starting after "/./" if it has that.
	KeepParents bool
	// Unpack extracts each of Paths that is a tar archive.
	Unpack bool
}

// Download is a URL of ADD.
type Download struct {
	URL string
	// Name is the file's name in a destination directory.
	Name string
	// Checksum is empty, or ALGORITHM:HEX.
	Checksum string
	Unpack   bool
}

// InlineFile is a heredoc.
type InlineFile struct {
	Name    string
	Content []byte
}

// Destination says where and how files are written.
type Destination struct {
	// Path is absolute. A trailing slash marks a directory.
	Path string
	// Owner is USER[:GROUP], and Mode is octal or symbolic. Empty keeps the source's.
	Owner, Mode string
	// IsLinked writes the files as if the root file system were empty.
	IsLinked bool
	// CreateDir creates the directory Path even if there are no files.
	CreateDir bool
	// CopyTopDir gives Path the owner and mode of a source directory.
	CopyTopDir bool
}
