package wire

import "time"

// Version is the protocol's version. It grows when the guest gains a method or
// a field that the host must know about; a host works with every older guest.
const Version = 1

// The methods that open, prepare and end a session with the guest.
const (
	// Hello is the first call on a connection. It is repeated when Env changes.
	Hello Method[HelloRequest, HelloResult] = "hello"
	// Seed fills a persistent directory from the tar archive in the call's data,
	// without replacing anything. It is only allowed before Boot.
	Seed Method[SeedRequest, None] = "seed"
	// Boot makes a started guest ready for commands. Booting twice is no error.
	Boot Method[BootRequest, None] = "boot"
	// InstallTrust replaces the certificate authorities of a booted guest. Its data is Trust.PEM.
	InstallTrust Method[Trust, None] = "install_trust"
	// Shutdown saves the shells, kills every process and exits.
	Shutdown Method[None, None] = "shutdown"
)

// OwnerTimeout ends a private guest whose owner has sent nothing for that long,
// or has not connected within it. Owners ping every second.
const OwnerTimeout = 60 * time.Second

// Variable is one configured environment variable.
type Variable struct {
	Name  string `json:"name"`
	Value []byte `json:"value,omitempty"`
	// Absent means that this caller has no value, so the guest keeps its own.
	Absent bool `json:"absent,omitempty"`
	// Masked hides the value in captured output and logs.
	Masked bool `json:"masked,omitempty"`
}

// HelloRequest carries everything that is sent again on each attach.
type HelloRequest struct {
	Version int `json:"version"`
	// Env is the whole set: a name that is missing is unset in every shell.
	Env []Variable `json:"env,omitempty"`
	// Owner ties the life of a private guest to this connection.
	Owner bool `json:"owner,omitempty"`
	// Idle, if set, stops the guest once it has been unused for so long with nothing running.
	Idle time.Duration `json:"idle,omitempty"`
}

// HelloResult describes the guest.
type HelloResult struct {
	Version int `json:"version"`
	// Instance differs each time a guest starts.
	Instance string `json:"instance"`
	// Booted is false until Boot has succeeded.
	Booted bool `json:"booted"`
	// TrustsAuthority means that a Trust with HasAuthority has been installed.
	TrustsAuthority bool `json:"trusts_authority,omitempty"`
	// Features is empty for the guest of Berth 1.0.
	Features []Feature `json:"features,omitempty"`
}

// SeedRequest names the directory that the archive's top entry becomes.
type SeedRequest struct {
	Dir string `json:"dir"`
}

// BootRequest holds what stays fixed for as long as the guest runs.
type BootRequest struct {
	// User runs the commands, as name or id with an optional :group. Empty
	// means the guest's own user.
	User string `json:"user,omitempty"`
	// UserOf, if set, replaces User with the owner of this path.
	UserOf string `json:"user_of,omitempty"`
	// OtherUsers lets the host make calls as any user; see Method.WithUser. The guest must start as root with
	// CAP_SETUID, CAP_SETGID and CAP_KILL, in a root file system of the sandbox's own.
	OtherUsers bool `json:"other_users,omitempty"`
	// Home is HOME for commands. Empty means the guest's own HOME.
	Home string `json:"home,omitempty"`
	// Own lists the directories that the user must own.
	Own []string `json:"own,omitempty"`
	// Cwd is where a new shell starts. It is created if it is missing.
	Cwd string `json:"cwd,omitempty"`
	// Env holds NAME=value pairs that are no secret, beneath HelloRequest.Env.
	Env []string `json:"env,omitempty"`
	// Entrypoint runs before any shell, and gives shells their environment.
	Entrypoint []string `json:"entrypoint,omitempty"`
	// Bashrc has a new shell source ~/.bashrc after the login files.
	Bashrc bool `json:"bashrc,omitempty"`
	// InitFiles replace the user's login files and ~/.bashrc.
	InitFiles []string `json:"init_files,omitempty"`
	// Proxy is the socket of the host's proxy, if the sandbox's egress uses it.
	Proxy string `json:"proxy,omitempty"`
	// ProjectLink, if set, is the path of a symbolic link to /workspace, which the guest makes if it can.
	ProjectLink string `json:"project_link,omitempty"`
	// Inherited holds the host's certificate authorities and time zone.
	Inherited Inherited `json:"inherited,omitzero"`
	// SeededDirs is for a guest whose Jail has an Image. Each directory gets the root's files that its mount covers.
	SeededDirs []string `json:"seeded_dirs,omitempty"`
	// VolumeDirs are the image's volumes, which the guest creates if they are missing, as an engine does.
	VolumeDirs []string `json:"volume_dirs,omitempty"`
	// ExpectedShell, if set, names the shell in which an Exec is about to run, as ExecRequest does. The guest starts it.
	ExpectedShell *string `json:"expected_shell,omitempty"`
}

// StopSignal, SIGPWR on Linux, stops a guest that is PID 1.
const StopSignal = 30
