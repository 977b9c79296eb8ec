package wire

// Launch is what `berth-guest launch` reads from its stdin. A guest that is a
// process of the host starts this way, so that it does nothing until its
// launcher has recorded it. It then closes its stderr once it listens.
type Launch struct {
	// Args are those of `berth-guest serve`. With none, the guest only tries the jail.
	Args []string `json:"args"`
	// Socket, if set, is a path on the host that the guest listens on before it
	// enters its jail, which can then show the directory read-only.
	Socket string `json:"socket,omitempty"`
	// Jail, if set, confines the guest, which must be PID 1 of new namespaces.
	Jail *Jail `json:"jail,omitempty"`
	// Redirect sends the jail's TCP and DNS to the host's proxy, if the kernel can. A trial fails if it cannot.
	Redirect bool `json:"redirect,omitempty"`
}

// Jail is how a guest sets up its namespaces before it drops its capabilities.
type Jail struct {
	// Guest is the path of the guest's binary in the jail.
	Guest    string `json:"guest"`
	Hostname string `json:"hostname"`
	// Entries are made in order. Without Image, the root starts empty and ends up read-only.
	Entries []Entry `json:"entries"`
	// SharedTmpfsOptions are the mount options of the one tmpfs that holds every SharedTmpfs, SharedFile and Layer entry.
	SharedTmpfsOptions string `json:"shared_tmpfs_options,omitempty"`
	// Cgroups are the host's `tasks` files of the version 1 cgroups to join.
	Cgroups []string `json:"cgroups,omitempty"`
	// Processes, unless it is 0, becomes RLIMIT_NPROC.
	Processes int `json:"processes,omitempty"`
	// HostRoot means that the jail's user is root on the host.
	HostRoot bool `json:"host_root,omitempty"`
	// Image, if set, means that the first of Entries is the root, and that the guest starts as id 0 with a container's capabilities.
	// The root's symbolic links are resolved in each Target that is not below another.
	Image *JailImage `json:"image,omitempty"`
}

// JailImage holds the settings of a Jail whose root is an image.
type JailImage struct {
	// Env is the guest's environment, as NAME=value pairs.
	Env []string `json:"env,omitempty"`
	// SingleID means that only id 0 is mapped. Calls that change an owner or a process's ids then succeed with no effect.
	SingleID bool `json:"single_id,omitempty"`
	// HasProject means that the host's project is mounted at ProjectDir. Giving a file there to another user then has no effect.
	HasProject bool `json:"has_project,omitempty"`
}

// ProjectDir is where a jail has the host's project.
const ProjectDir = "/workspace"

// Entry is one mount, link or file in a jail.
type Entry struct {
	Kind   EntryKind `json:"kind"`
	Target string    `json:"target"`
	// Source depends on the kind.
	Source   string `json:"source,omitempty"`
	ReadOnly bool   `json:"read_only,omitempty"`
	// Optional entries are skipped if they cannot be created.
	Optional bool `json:"optional,omitempty"`
	// Mode holds the permission bits of a Text file. Zero selects a mode that lets every user read it.
	Mode uint32 `json:"mode,omitempty"`
	// LowerDirs, lowest first, and WorkDir are the host's paths of an Overlay's other directories.
	LowerDirs []string `json:"lower_dirs,omitempty"`
	WorkDir   string   `json:"work_dir,omitempty"`
}

// EntryKind is what an Entry creates.
type EntryKind string

// The kinds of Entry.
const (
	// Bind mounts the host's path Source, with the mounts below it.
	Bind EntryKind = "bind"
	// Device is Bind for a device.
	Device EntryKind = "device"
	// Layer is Bind for a directory, with changes kept in memory.
	Layer EntryKind = "layer"
	// Overlay is an overlayfs in the userxattr format, whose upper directory is the host's path Source.
	// Its root has the mode and owner of that directory.
	Overlay EntryKind = "overlay"
	// Tmpfs and Devpts are new file systems, with the options in Source.
	Tmpfs  EntryKind = "tmpfs"
	Devpts EntryKind = "devpts"
	// SharedTmpfs is a new directory of the jail's shared tmpfs, with the octal mode in Source.
	SharedTmpfs EntryKind = "shared-tmpfs"
	// SharedFile is a new file of the jail's shared tmpfs that holds Source.
	SharedFile EntryKind = "shared-file"
	// Proc shows the jail's processes, and nothing else in it can be changed.
	Proc  EntryKind = "proc"
	Sysfs EntryKind = "sysfs"
	// Mask covers a file or directory, if it exists, with an empty one.
	Mask EntryKind = "mask"
	// Symlink points to Source.
	Symlink EntryKind = "symlink"
	// Text is a file that holds Source. It does not replace an existing one.
	Text EntryKind = "text"
)

// LaunchLock is the descriptor of the lock that a launched guest holds for as
// long as it lives.
const LaunchLock = 3

// SharedTmpfsContext is the descriptor of the shared tmpfs's filesystem context in a jailed guest. The guest has
// no capability to use it. The host, which owns the user namespace, copies it to resize the tmpfs.
const SharedTmpfsContext = 63

// SeccompListener is the descriptor on which a jailed guest receives the system calls that it supervises, if there are any.
const SeccompListener = 61

// ImageRoot is the descriptor, in a guest whose Jail has an Image, of a read-only mount of the root with no mounts below it.
const ImageRoot = 62

// SharedTmpfsProbe is an empty SharedTmpfs entry, by which the guest measures the tmpfs whatever volumes cover the others.
const SharedTmpfsProbe = "/.berth/shared-tmpfs"
