package backend

import "errors"

// ErrRemoteEngine is why a host directory cannot be mounted, on an engine that only creation has shown to be remote.
var ErrRemoteEngine = errors.New("the engine runs elsewhere and cannot see it")

// StorageLocator is a Backend that says where a sandbox's files are. The files of
// any other backend are assumed to be on another machine.
type StorageLocator interface {
	// LocateStorage needs no lock, and does not call the engine.
	LocateStorage(*Sandbox) (Storage, error)
}

// Storage says where a sandbox's files are.
type Storage struct {
	// OnHost means that the persistent directories are those in Sandbox.PersistentDir.
	OnHost bool
	// Home is the home directory in the sandbox, if it is not /root.
	Home string
	// StartDir is where new shells start by default, if that is not Workspace. It may begin with ~.
	StartDir string
	// SeededTemporaryDirs are those of wire.TemporaryDirs into which Prepare copies the image's files, unless an archive has filled them.
	SeededTemporaryDirs []string
}
