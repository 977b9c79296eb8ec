package backend

// Capabilities describes a backend's sandboxes. Shared code decides by these, and never by a backend's name.
type Capabilities struct {
	// Images means that a sandbox runs an image. Without it, a sandbox runs a machine's
	// own programs, and the profile's image does not apply.
	Images bool
	// OptionalImages means that Images is true only of a spec that has an image. The profile's image then applies
	// only to a sandbox for which `auto` selected the backend.
	OptionalImages bool
	// HostSystem means that those programs, and their configuration, are the client's machine's.
	HostSystem bool
	// SharedFileSystem means that commands use a machine's own file system. There is no
	// Workspace, and they start in a directory of the backend's choice.
	SharedFileSystem bool
	// TaskDirectory means that Berth owns one directory of that shared file system.
	TaskDirectory bool
	// IgnoresImageUser means that commands run as root of the container, whatever the image's USER is.
	IgnoresImageUser bool

	// Proxied means that the sandbox connects through the host's proxy. The backend provides
	// a loopback that is up, no other route unless the network is open, and RunDir under GuestRoot
	// with the guest listening there. Shared code starts the proxy and sets the variables.
	Proxied bool
	// ProxyOptional means that Proxied holds only of a sandbox for which Create or Start has set Sandbox.Proxied.
	ProxyOptional bool
	// IdleStop means that a guest which exits by itself leaves the sandbox Stopped, with
	// every file on disk kept. Only then does idle_stop_seconds apply.
	IdleStop bool
	// SharedAcrossMachines means that a task's sandbox may exist already, created from another machine.
	SharedAcrossMachines bool
	// CheckedByDefault lets `berth doctor` check the backend when it is neither selected
	// nor in use. It is false if that would contact another machine, or few have the engine.
	CheckedByDefault bool

	// SingleDisk means that /tmp is stored with the packages.
	SingleDisk bool
	// StopDeletesPackages and RecreateDeletesPackages mean that only the persistent
	// directories outlast that operation.
	StopDeletesPackages, RecreateDeletesPackages bool
	// StopDeletesEphemeralMachine means that nothing outlasts a stop under Spec.InMemory.
	StopDeletesEphemeralMachine bool
}

// IsHostFileSystem reports whether commands use the client's own file system.
func (c Capabilities) IsHostFileSystem() bool { return c.SharedFileSystem && c.HostSystem }
