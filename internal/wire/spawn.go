package wire

// Spawn runs one program, without a shell, and waits for it. Its stdin is empty, and the call's data is its stdout and stderr.
// It does not end the program if the call is cancelled, so it is for a sandbox that is then stopped.
const Spawn Method[SpawnRequest, SpawnResult] = "spawn"

// SpawnRequest describes a program.
type SpawnRequest struct {
	// Args begins with the program, which is looked up on the PATH of Env.
	Args []string `json:"args"`
	// Env is the environment, except for HOME and what the guest sets for the proxy and for certificate authorities.
	Env []string `json:"env"`
	// User is a name or an id, with an optional :group. Empty is root.
	User string `json:"user,omitempty"`
	// HasSingleID means that the sandbox has only id 0, so that User determines only HOME.
	HasSingleID bool `json:"has_single_id,omitempty"`
	// Dir is the working directory. It is created if it is missing.
	Dir string `json:"dir"`
}

// SpawnResult says how a program ended.
type SpawnResult struct {
	ExitCode int `json:"exit_code"`
	// Notices are the connections that the proxy refused.
	Notices []string `json:"notices,omitempty"`
}
