package wire

// The methods by which the host inspects a guest, and prepares it for a state
// transition. None of them counts as a use of the sandbox, and none needs Hello.
const (
	// Activity says whether the sandbox is busy.
	Activity Method[ActivityRequest, ActivityResult] = "activity"
	// Hold saves the shells, and makes every new call and every service's process wait until the
	// connection that it came on ends. So a holder that is killed leaves nothing to undo.
	Hold Method[HoldRequest, HoldResult] = "hold"
	// Observe takes the place of Hello on a connection whose later calls must not count as a use either.
	Observe Method[None, ObserveResult] = "observe"
	// Export sends a directory, without the mounts in it, as the archive that Seed takes.
	Export Method[SeedRequest, None] = "export"
)

// ObserveResult describes the guest that is observed.
type ObserveResult struct {
	// Booted is false for one that does not serve commands, jobs and files yet.
	Booted bool `json:"booted"`
}

// ActivityRequest chooses how much to measure.
type ActivityRequest struct {
	// Load adds the CPU and memory in use, which takes a quarter of a second.
	Load bool `json:"load,omitempty"`
	// MountsBelow adds the mount points inside this directory.
	MountsBelow string `json:"mounts_below,omitempty"`
}

// ActivityResult is what a sandbox is doing.
type ActivityResult struct {
	// Busy means that a call is in progress, or that Processes is not zero.
	Busy bool `json:"busy"`
	// Processes excludes the guest, idle shells and what the image's entrypoint started.
	Processes int `json:"processes"`
	// HasServices means that a job with restart is defined, whether or not it has a process.
	HasServices bool `json:"has_services,omitempty"`
	// CPU is in cores.
	CPU         float64  `json:"cpu,omitempty"`
	MemoryBytes int64    `json:"memory_bytes,omitempty"`
	Mounts      []string `json:"mounts,omitempty"`
}

// HoldRequest says what to do about work in progress. By default it continues.
type HoldRequest struct {
	// IfIdle fails with Conflict, and holds nothing, if the sandbox is busy.
	IfIdle bool `json:"if_idle,omitempty"`
	// End kills every process.
	End bool `json:"end,omitempty"`
}

// HoldResult describes the guest that is held.
type HoldResult struct {
	// Booted is false for one that has run nothing, and so has nothing worth saving.
	Booted bool `json:"booted"`
}
