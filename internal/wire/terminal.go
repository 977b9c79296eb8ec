package wire

// Terminal runs a shell on a pseudo-terminal for as long as the call lasts. The
// call's data is the keyboard one way and the screen the other. Each Control
// message is a new TerminalSize, in JSON. The guest sends one Control message,
// before any data, when the shell has started.
const Terminal Method[TerminalRequest, TerminalResult] = "terminal"

// TerminalSize is in characters.
type TerminalSize struct {
	Rows uint16 `json:"rows"`
	Cols uint16 `json:"cols"`
}

// TerminalRequest describes a terminal.
type TerminalRequest struct {
	// Text, if any, is run in place of an interactive shell.
	Text    []byte       `json:"text,omitempty"`
	Shell   string       `json:"shell,omitempty"`
	Workdir string       `json:"workdir,omitempty"`
	Env     []Variable   `json:"env,omitempty"`
	Term    string       `json:"term,omitempty"`
	Size    TerminalSize `json:"size"`
}

// TerminalResult says how the shell exited.
type TerminalResult struct {
	ExitCode int `json:"exit_code"`
}
