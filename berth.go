// Package berth gives an agent a persistent sandbox. Any later process finds the
// sandbox again, with its shell, files, packages and background processes as they
// were left.
//
// [Open] creates a sandbox or attaches to it. Its settings come from the profile's
// config.yaml, its .env and the environment, as they do for the berth command, and
// [Options] override them. On the [Sandbox]:
//
//   - [Sandbox.Run] and [Sandbox.Exec] run commands in a shell that keeps its state.
//   - [Sandbox.StartJob] runs one in the background, where it outlives this process.
//   - [Sandbox.OpenTerminal] starts an interactive shell.
//   - [Sandbox.ReadFile], [Sandbox.WriteFile] and [Files] read, write, edit, search and copy.
//   - [Sandbox.Dial] and [Sandbox.Forward] reach its ports.
//   - [Sandbox.Allow], [Sandbox.Deny] and [Sandbox.InspectNetwork] change and show what it may reach.
//   - [Sandbox.Snapshot], [Sandbox.Restore] and [Sandbox.Fork] save and copy it.
//   - [Sandbox.Diff], [Sandbox.Apply] and [Sandbox.Sync] move changes between a project and its copy.
//   - [Sandbox.Update] changes its labels and TTL. [Sandbox.Pause] and [Sandbox.Resume] freeze and continue it.
//   - [Sandbox.Stop], [Sandbox.Reset] and [Sandbox.Remove] manage its lifecycle.
//
// A command that fails is not an error: its [Result] has the exit code. Errors are
// matched with [errors.Is] and the Err variables, and never by their text.
//
// Any number of goroutines and processes may use one sandbox at once.
package berth

import (
	"context"
	"io"
	"time"

	"github.com/berth/berth/internal/guestbin"
	"github.com/berth/berth/internal/sandbox"
	"github.com/berth/berth/internal/sandbox/maintenance"
)

func init() {
	sandbox.ProgramSources = guestbin.NewSources(programSources)
	sandbox.InitializeExpirer()
	sandbox.InitializeMaster()
}

// Options choose a sandbox, and override its settings. The zero value is the
// default task of the active profile.
type Options struct {
	// Home is the state root. It defaults to BERTH_HOME, else ~/.berth.
	Home string
	// Profile defaults to BERTH_PROFILE, else the active profile.
	Profile string
	// Task names the sandbox, and may be any text of up to 4,096 bytes without NUL.
	// It defaults to BERTH_TASK, else to "default". A sandbox of that task which has
	// Dir or a parent of it as its project is selected without MountDir or CopyDir.
	Task string
	// Dir defaults to the current directory.
	Dir string
	// MountDir mounts Dir at /workspace. Each directory has a sandbox of its own.
	MountDir bool
	// CopyDir gives the sandbox its own copy of Dir at /workspace, or of the repository that
	// Dir is in. Each project has a sandbox of its own. See [Sandbox.Diff] and [Sandbox.Apply].
	CopyDir bool
	// Include holds the patterns, as in .gitignore, of ignored files that the copy has too.
	Include []string
	// NoProject selects the task's sandbox that has neither a mount nor a copy, whatever Dir and the settings are.
	NoProject bool

	// The following are stored with the sandbox, so later callers may leave
	// them out. Env, Volumes, Allow and Secrets add to the configured ones.
	Backend  string
	Image    string
	Cwd      string
	Env      map[string]string
	Volumes  []string // host:container[:ro]
	Network  string   // open, allowlist or none
	CPU      float64
	MemoryMB int
	// Allow holds allowlist entries, such as "example.com:443" or "set:npm". If neither Network nor
	// the profile nor the stored settings give a network, a domain among them selects allowlist.
	Allow []string
	// Secrets maps a variable's name to the hosts that get its value, which are also allowed. In the sandbox the
	// variable holds a placeholder. A name with no host is removed from the sandbox's secrets.
	Secrets map[string][]string
	// SecretValues holds values of secrets, in place of those in the environment and .env. It is not stored.
	SecretValues map[string]string
	// Settings holds any other key, such as "terminal.container_pids". Lists and
	// maps are JSON. They are stored too.
	Settings map[string]string
	// NoConfig ignores the profile's files and the TERMINAL_ variables, so that
	// only these options and the defaults apply. It is not stored.
	NoConfig bool
	// AsIs attaches to a running sandbox even if its settings have changed since it
	// started, to finish earlier work. One that is not running is treated as usual.
	AsIs bool

	// The following are stored too. Open applies them to an existing sandbox as [Sandbox.Update] does.

	// Labels are text by which [ListPage] and [Select] find sandboxes.
	Labels map[string]string
	// Annotations are a program's own data. No filter matches them, and neither the CLI nor the HTTP API shows them.
	Annotations map[string]string
	// TTL is the time from creation until OnExpiry, which needs no client: this program is run again as a detached process,
	// which ends before its main function. Once the sandbox is removed, this client's calls fail with ErrNoSandbox.
	TTL time.Duration
	// OnExpiry is ExpiryRemove, the default, or ExpiryPause.
	OnExpiry string
	// AutoResume makes a call resume a paused sandbox, instead of failing with ErrPaused.
	AutoResume bool

	// Progress, if set, reports slow work such as pulling an image.
	Progress io.Writer
	// Warn, if set, is called for each skipped setting.
	Warn func(string)
	// ReapWith is the path of a berth command, for a short-lived program. The
	// automatic reaper then runs as that command, and not in a goroutine. It also replaces this program in the detached
	// processes that enforce TTLs and undo a killed Apply, so a plugin or a shared library needs it.
	ReapWith string
	// ShareConnection is for a program that runs often and briefly, as the berth command does. Where a connection needs ssh or the
	// engine's exec, Close leaves one open for terminal.connection_persist_seconds, and the next client with this option uses it.
	// A detached process holds it, which is started as for TTL.
	ShareConnection bool
}

// Sandbox is a client of one sandbox. It is safe for concurrent use. If the
// sandbox is stopped or lost, the next call restarts it.
type Sandbox struct{ client *sandbox.Client }

// Open attaches to a sandbox. It starts one that is stopped, and creates one that
// does not exist. The Sandbox must be closed.
func Open(ctx context.Context, o Options) (*Sandbox, error) {
	profile, err := sandbox.LoadProfile(sandbox.Options(o))
	if err != nil {
		return nil, err
	}
	client, err := profile.NewClient(sandbox.CreateIfMissing)
	if err != nil {
		return nil, err
	}
	if err := client.Attach(ctx); err != nil {
		return nil, err
	}
	maintenance.StartReaperIfDue(profile)
	return &Sandbox{client}, nil
}

// Find returns an existing sandbox without starting it, or ErrNoSandbox. Its
// calls start it if they need to, and never create one. It must be closed.
func Find(o Options) (*Sandbox, error) {
	client, err := sandbox.LoadClient(sandbox.Options(o), sandbox.ExistingOnly)
	if err != nil {
		return nil, err
	}
	if _, err := client.Identity.ReadExisting(); err != nil {
		return nil, err
	}
	return &Sandbox{client}, nil
}

// Task is the sandbox's task id.
func (s *Sandbox) Task() string { return s.client.Identity.Task }

// Notices returns, once, what Berth has done to the sandbox that the caller
// should know of. Exec puts them in its Result.
func (s *Sandbox) Notices() []string { return s.client.Notices.Drain() }

// Close closes this client and its calls. It does nothing to a persistent
// sandbox, and removes a private one.
func (s *Sandbox) Close() error { return s.client.Close() }
