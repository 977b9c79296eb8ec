package wire

import "time"

// The methods of code contexts. A context is a named interpreter whose variables persist between calls.
const (
	// RunCode's data is the code's stdout and stderr, and on Control one line of JSON for each CodeDisplay.
	RunCode          Method[CodeRequest, CodeResult]      = "code.run"
	CreateContext    Method[CodeContextSpec, CodeContext] = "code.create"
	ListContexts     Method[None, []CodeContext]          = "code.list"
	RestartContext   Method[CodeContextRef, CodeContext]  = "code.restart"
	InterruptContext Method[CodeContextRef, None]         = "code.interrupt"
	DeleteContext    Method[CodeContextRef, None]         = "code.delete"
)

// Stopped is the failure of a RunCode call that the sandbox's stop has ended, and of any call whose user's guest has exited.
const Stopped Code = "stopped"

// MaxDisplayBytes bounds the JSON of one call's displays together.
const MaxDisplayBytes = 32 << 20

// CodeRequest describes code to run.
type CodeRequest struct {
	Text     string `json:"text"`
	Context  string `json:"context,omitempty"`
	Language string `json:"language,omitempty"`
	// Shell is CodeContextSpec.Shell, for a context that the call creates.
	Shell   string        `json:"shell,omitempty"`
	Env     []Variable    `json:"env,omitempty"`
	Timeout time.Duration `json:"timeout,omitempty"`
	// Capture and Mask are as in ExecRequest.
	Capture int  `json:"capture,omitempty"`
	Mask    bool `json:"mask,omitempty"`
}

// CodeResult says how code ended.
type CodeResult struct {
	Context        string     `json:"context"`
	Error          *CodeError `json:"error,omitempty"`
	ExecutionCount int        `json:"execution_count"`
	TimedOut       bool       `json:"timed_out,omitempty"`
	Interrupted    bool       `json:"interrupted,omitempty"`
	StateLost      bool       `json:"state_lost,omitempty"`
	Notices        []string   `json:"notices,omitempty"`
	Stdout         *Captured  `json:"stdout,omitempty"`
	Stderr         *Captured  `json:"stderr,omitempty"`
}

// CodeError is an uncaught exception, or the exit of the interpreter.
type CodeError struct {
	Name      string `json:"name"`
	Value     string `json:"value"`
	Traceback string `json:"traceback"`
}

// CodeDisplay is one value in each format that it has.
type CodeDisplay struct {
	IsMainResult bool              `json:"is_main_result"`
	Text         string            `json:"text"`
	HTML         string            `json:"html,omitempty"`
	Markdown     string            `json:"markdown,omitempty"`
	LaTeX        string            `json:"latex,omitempty"`
	SVG          string            `json:"svg,omitempty"`
	PNG          []byte            `json:"png,omitempty"`
	JPEG         []byte            `json:"jpeg,omitempty"`
	JSON         string            `json:"json,omitempty"`
	Table        string            `json:"table,omitempty"`
	Extra        map[string]string `json:"extra,omitempty"`
}

// CodeContextSpec describes a new context.
type CodeContextSpec struct {
	Name     string `json:"name,omitempty"`
	Language string `json:"language,omitempty"`
	Cwd      string `json:"cwd,omitempty"`
	// Shell names the shell whose directory and exported variables each interpreter starts with.
	Shell string `json:"shell,omitempty"`
}

// CodeContextRef names a context.
type CodeContextRef struct {
	Name string `json:"name"`
}

// The values of CodeContext.State.
const (
	ContextIdle    = "idle"
	ContextBusy    = "busy"
	ContextStopped = "stopped"
)

// CodeContext describes a context.
type CodeContext struct {
	Name           string    `json:"name"`
	Language       string    `json:"language"`
	Cwd            string    `json:"cwd"`
	State          string    `json:"state"`
	PID            int       `json:"pid"`
	ExecutionCount int       `json:"execution_count"`
	Created        time.Time `json:"created"`
}
