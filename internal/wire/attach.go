package wire

// JobAttach connects the caller to a job's terminal until the job ends, another caller attaches, or the call ends.
// The job outlives the call. The data and the Control messages are as in Terminal, and the guest's message is the Job.
const JobAttach Method[JobAttachRequest, JobAttachResult] = "job.attach"

// JobAttachRequest names the job, or describes one to start.
type JobAttachRequest struct {
	JobRef
	// Start, if set, starts an attachable job. The caller gets all of its output.
	Start *JobStartRequest `json:"start,omitempty"`
	// Term is TERM of a job that is started.
	Term string       `json:"term,omitempty"`
	Size TerminalSize `json:"size"`
}

// JobAttachResult says why the call has ended.
type JobAttachResult struct {
	TerminalResult
	// Notices are the connections that the proxy refused.
	Notices []string `json:"notices,omitempty"`
}

// The methods by which a program in the sandbox reaches a server of the caller's.
const (
	// SocketListen listens on a new unix socket for as long as the call lasts. The guest sends one Control message, a Socket in JSON.
	SocketListen Method[None, None] = "socket.listen"
	// SocketAccept waits for a connection to a Socket. The guest then sends one Control message, and the call's data is the connection's.
	SocketAccept Method[Socket, None] = "socket.accept"
)

// Socket is a listening unix socket in the sandbox.
type Socket struct {
	Path string `json:"path"`
	// RelayCommand is a program with its arguments, which connects its stdin and stdout to the socket.
	RelayCommand []string `json:"relay_command,omitempty"`
}
