package config

import "slices"

// Terminal holds the keys of the terminal block, which describe a sandbox.
type Terminal struct {
	Backend         string
	Cwd             string
	Timeout         float64
	LifetimeSeconds int
	IdleStopSeconds int
	MaxSandboxes    int
	SandboxDir      string
	HomeMode        string

	AutoSourceBashrc bool
	ShellInitFiles   []string

	Env             map[string]string
	ForwardEnv      []string
	Volumes         []string
	CredentialFiles []string
	MountCwd        bool

	Image          string
	ExtraArgs      []string
	RunAsHostUser  bool
	AllowSetuid    bool
	KeepEntrypoint bool
	Transport      string
	DockerBinary   string

	ConnectionPersistSeconds int

	PersistAcrossProcesses bool
	OrphanReaper           bool
	Persistent             bool

	CPU      float64
	MemoryMB int
	DiskMB   int
	PIDs     int

	Network       string
	NetworkAllow  []string
	DockerNetwork bool
	// Secrets maps the name of each injected variable to its hosts.
	Secrets map[string][]string

	SSH         SSH
	Kubernetes  Kubernetes
	Singularity Singularity
	Cloud       Cloud
}

// The names of keys that other packages refer to.
const (
	KeyBackend         = "terminal.backend"
	KeyCwd             = "terminal.cwd"
	KeyImage           = "terminal.docker_image"
	KeyEnv             = "terminal.docker_env"
	KeyVolumes         = "terminal.docker_volumes"
	KeyCredentialFiles = "terminal.credential_files"
	KeyMountCwd        = "terminal.docker_mount_cwd_to_workspace"
	KeyExtraArgs       = "terminal.docker_extra_args"
	KeyRunAsHostUser   = "terminal.docker_run_as_host_user"
	KeyAllowSetuid     = "terminal.docker_allow_setuid"
	KeyKeepEntrypoint  = "terminal.docker_keep_entrypoint"
	KeyPersistent      = "terminal.container_persistent"
	KeyCPU             = "terminal.container_cpu"
	KeyMemory          = "terminal.container_memory"
	KeyDisk            = "terminal.container_disk"
	KeyPIDs            = "terminal.container_pids"
	KeyNetwork         = "terminal.network"
	KeyNetworkAllow    = "terminal.network_allow"
	KeyMaxSandboxes    = "terminal.max_sandboxes"
	KeySecrets         = "terminal.secrets"
)

// Network policies, from the loosest.
const (
	NetworkOpen      = "open"
	NetworkAllowlist = "allowlist"
	NetworkNone      = "none"
)

// bindKeys makes the one table of settings, for this Config. Loading, `config
// show`, `config set` and the reference in docs/configuration.md derive from it.
func (c *Config) bindKeys() []Key {
	t := &c.Terminal
	return slices.Concat([]Key{
		{Name: KeyBackend, Alias: "TERMINAL_ENV", Default: "auto",
			value: bindChoice(&t.Backend, "auto", "native", "docker", "local", "ssh", "kubernetes", "singularity", "modal", "daytona"),
			Doc:   "The [backend](backends.md) of a new sandbox."},
		{Name: KeyCwd, value: bindDirectory(&t.Cwd),
			Doc: "Where a new shell starts. Unset, `.` and `auto` mean the cwd mount, else the image's WORKDIR, else /workspace."},
		{Name: "terminal.timeout", Default: "180", value: bindNumber(&t.Timeout),
			Doc: "Seconds that a command may run. 0 is no limit."},
		{Name: "terminal.lifetime_seconds", Default: "300", value: bindCount(&t.LifetimeSeconds),
			Doc: "Seconds after which an unused private sandbox is removed."},
		{Name: "terminal.idle_stop_seconds", Default: "0", value: bindCount(&t.IdleStopSeconds),
			Doc: "Seconds after which an unused persistent sandbox stops itself. 0 is never."},
		{Name: "terminal.connection_persist_seconds", Default: "60", value: bindCount(&t.ConnectionPersistSeconds),
			Doc: "Seconds for which `berth` commands keep a shared connection over ssh or the engine's `exec`. 0 shares none."},
		{Name: KeyMaxSandboxes, Default: "0", value: bindCount(&t.MaxSandboxes),
			Doc: "The most sandboxes of the profile that may be running or paused at once. 0 is no limit."},
		{Name: "terminal.sandbox_dir", value: bindText(&t.SandboxDir),
			Doc: "Where sandboxes keep their files on the host. Unset means `BERTH_HOME/sandboxes`."},
		{Name: "terminal.home_mode", Default: "auto", value: bindChoice(&t.HomeMode, "auto", "real", "profile"),
			Doc: "HOME on the local backend: yours (`real`), or `home` in the profile's directory (`profile`). `auto` is `profile` for a named profile."},

		{Name: "terminal.auto_source_bashrc", Default: "true", value: bindBool(&t.AutoSourceBashrc),
			Doc: "A new shell sources `~/.bashrc` after the login files."},
		{Name: "terminal.shell_init_files", value: bindList(&t.ShellInitFiles, nil),
			Doc: "Files in the sandbox that a new shell sources after /etc/profile, in place of the user's login files."},

		{Name: KeyEnv, Secret: true, value: bindVariables(&t.Env),
			Doc: "Variables with literal values."},
		{Name: "terminal.docker_forward_env", value: bindVariableNames(&t.ForwardEnv),
			Doc: "Names of variables to take from the caller's environment, else from `.env`. They override `docker_env`."},
		{Name: KeyVolumes, value: bindList(&t.Volumes, func(v string) error { _, err := ParseVolume(v); return err }),
			Doc: "Mounts, as `host:container[:ro]`. A host path may be relative to the profile's directory."},
		{Name: KeyCredentialFiles, value: bindList(&t.CredentialFiles, nil),
			Doc: "Files mounted read-only. One in the profile's directory appears under `/root/.berth/`, and `~/x` as `/root/x`."},
		{Name: KeyMountCwd, Default: "false", value: bindBool(&t.MountCwd),
			Doc: "Mount the current directory at /workspace, as `--mount-cwd` does."},

		{Name: KeyImage, Default: "nikolaik/python-nodejs:python3.11-nodejs20", value: bindArgument(&t.Image),
			Doc: "The image of a new container."},
		{Name: KeyExtraArgs, Secret: true, value: bindProgramArguments(&t.ExtraArgs),
			Doc: "Arguments for the engine's `run`, after Berth's own."},
		{Name: KeyRunAsHostUser, Default: "false", value: bindBool(&t.RunAsHostUser),
			Doc: "Run the whole container as the host's user."},
		{Name: KeyAllowSetuid, Default: "false", value: bindBool(&t.AllowSetuid),
			Doc: "Let set-user-ID programs such as `sudo` work in a container, unless `docker_run_as_host_user` is set."},
		{Name: KeyKeepEntrypoint, Default: "false", value: bindBool(&t.KeepEntrypoint),
			Doc: "Run the image's ENTRYPOINT at each start. Shells get the environment that it makes."},
		{Name: "terminal.docker_binary", value: bindText(&t.DockerBinary),
			Doc: "The engine's CLI, such as `podman`. `BERTH_DOCKER_BINARY` overrides it. Unset means docker, podman or Docker Desktop."},
		{Name: "terminal.docker_transport", Default: "auto", value: bindChoice(&t.Transport, "auto", "stdio"),
			Doc: "`auto` reaches the guest by its socket where it can. `stdio` always goes through the engine's `exec`."},

		{Name: "terminal.docker_persist_across_processes", Default: "true", value: bindBool(&t.PersistAcrossProcesses),
			Doc: "If false, each client gets a private sandbox that ends when the client does."},
		{Name: "terminal.docker_orphan_reaper", Default: "true", value: bindBool(&t.OrphanReaper),
			Doc: "Remove containers that exited long ago, and keep their data."},
		{Name: KeyPersistent, Default: "true", value: bindBool(&t.Persistent),
			Doc: "Keep /workspace and /root on the host. If false, they and /home are in memory."},

		{Name: KeyCPU, Default: "1", value: bindNumber(&t.CPU), Doc: "CPU cores. 0 is no limit."},
		{Name: KeyMemory, Default: "5120", value: bindMegabytes(&t.MemoryMB), Doc: "Memory in MB, or with a unit such as `2g`. 0 is no limit."},
		{Name: KeyDisk, Default: "51200", value: bindMegabytes(&t.DiskMB), Doc: "Size of the container's own layer in MB. 0 is no limit."},
		{Name: KeyPIDs, Default: "2048", value: bindCount(&t.PIDs), Doc: "Processes and threads. 0 is no limit."},

		{Name: KeyNetwork, Default: NetworkOpen, value: bindChoice(&t.Network, NetworkOpen, NetworkAllowlist, NetworkNone),
			Doc: "The network policy: `open`, `allowlist` or `none`."},
		{Name: KeyNetworkAllow, value: bindList(&t.NetworkAllow, checkAllowlistEntry),
			Doc: "The allowlist: domains, `*.` wildcards, addresses and CIDR blocks, each with an optional port, " +
				"and named sets such as `set:npm`."},
		{Name: KeySecrets, value: bindSecretHosts(&t.Secrets),
			Doc: "Variables whose values stay on the host, each with the hosts whose requests get the value."},
		{Name: "terminal.docker_network", Default: "true", value: bindBool(&t.DockerNetwork),
			Doc: "False means `network: none`."},
	}, t.listRemoteKeys(), t.listCloudKeys(), c.listKanbanKeys(), c.listE2BKeys())
}

// blockNames are the top-level entries of config.yaml that hold keys.
var blockNames = []string{"terminal", "kanban", "worker", "e2b"}

// ignoredKeys are Hermes' keys for things that Berth does not have, by block.
var ignoredKeys = map[string][]string{
	"kanban": {"reconcile_orphans", "auto_subscribe_on_create", "notification_sources", "done_sub_retention_days"},
	"terminal": {
		"env_type", "persistent_shell", "local_persistent", "ssh_persistent", "docker_snap_compat", "docker_shared_container_key",
		"docker_shm_size", "env_passthrough", "vercel_runtime", "degraded_mode", "temp_dir",
		"daemon_term_grace_seconds", "oneshot_completion_wait_seconds", "sudo_password", "max_foreground_timeout", "font_family",
	},
}
