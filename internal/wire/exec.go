package wire

import "time"

// Exec runs a command in a named shell. The call's data is the command's
// stdin one way, and its stdout and stderr the other.
const Exec Method[ExecRequest, ExecResult] = "exec"

const (
	// MaxCommand is the longest command text.
	MaxCommand = 8 << 20
	// MaxCapture is the largest ExecRequest.Capture.
	MaxCapture = 4 << 20
)

// Exit codes of commands that did not end by themselves.
const (
	ExitTimeout     = 124
	ExitInterrupted = 130
)

// NoticeShellCopy is the notice that goes with ExecResult.Copy.
const NoticeShellCopy = "the shell was busy, so this command ran in a copy of it; its changes to the shell's state were dropped"

// ExecRequest describes a command.
type ExecRequest struct {
	// Text is shell source. It is bytes because it need not be UTF-8.
	Text    []byte        `json:"text"`
	Shell   string        `json:"shell,omitempty"`
	Workdir string        `json:"workdir,omitempty"`
	Timeout time.Duration `json:"timeout,omitempty"`
	Stdin   bool          `json:"stdin,omitempty"`
	// Env holds the variables of this command alone.
	Env []Variable `json:"env,omitempty"`
	// Merge sends stderr to stdout, in the order written.
	Merge bool `json:"merge,omitempty"`
	// Capture, if positive, returns up to this many bytes of each stream in
	// the result instead of streaming them.
	Capture int `json:"capture,omitempty"`
	// PassDescriptors says that the caller can read a passed pipe.
	PassDescriptors bool `json:"borrow,omitempty"`
	// Mask hides masked variables' values in the output.
	Mask bool `json:"mask,omitempty"`
}

// ExecResult says how a command ended.
type ExecResult struct {
	ExitCode  int       `json:"exit_code"`
	Cwd       string    `json:"cwd"`
	TimedOut  bool      `json:"timed_out,omitempty"`
	Cancelled bool      `json:"cancelled,omitempty"`
	Copy      bool      `json:"copy,omitempty"` // it ran in a copy of a busy shell
	Notices   []string  `json:"notices,omitempty"`
	Stdout    *Captured `json:"stdout,omitempty"`
	Stderr    *Captured `json:"stderr,omitempty"`
}

// Captured is one output stream, or its head and tail. A result may omit an empty one.
type Captured struct {
	Head []byte `json:"head,omitempty"`
	Tail []byte `json:"tail,omitempty"`
	Size int64  `json:"size"`
	// Path is a file in the sandbox with the output, masked, if Head and Tail leave some out.
	Path string `json:"path,omitempty"`
}
