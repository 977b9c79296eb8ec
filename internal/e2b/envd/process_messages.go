package envd

import (
	"syscall"

	"connectrpc.com/connect/v2"

	"github.com/berth/berth"
)

// The messages of the service process.Process, in protobuf's JSON mapping. At most one field of a oneof is set.

type processConfig struct {
	Cmd  string            `json:"cmd"`
	Args []string          `json:"args,omitempty"`
	Envs map[string]string `json:"envs,omitempty"`
	Cwd  string            `json:"cwd,omitempty"`
}

type ptyConfig struct {
	Size struct {
		Cols int `json:"cols"`
		Rows int `json:"rows"`
	} `json:"size"`
}

type startRequest struct {
	Process processConfig `json:"process"`
	PTY     *ptyConfig    `json:"pty"`
	Tag     string        `json:"tag"`
	// Stdin defaults to true.
	Stdin *bool `json:"stdin"`
}

// processRequest is the whole of ConnectRequest and CloseStdinRequest, and a part of the other requests that name a process.
type processRequest struct {
	Process struct {
		PID int    `json:"pid"`
		Tag string `json:"tag"`
	} `json:"process"`
}

// getJobID returns the id that selects the process's job.
func (r processRequest) getJobID() string {
	if r.Process.Tag != "" {
		return berth.SelectJobByTag(r.Process.Tag)
	}
	return berth.SelectJobByPID(r.Process.PID)
}

type updateRequest struct {
	processRequest
	PTY *ptyConfig `json:"pty"`
}

type signalRequest struct {
	processRequest
	// Signal is an enum: a name or a number.
	Signal any `json:"signal"`
}

func (r signalRequest) getSignal() (syscall.Signal, error) {
	switch r.Signal {
	case "SIGNAL_SIGKILL", float64(syscall.SIGKILL):
		return syscall.SIGKILL, nil
	case "SIGNAL_SIGTERM", float64(syscall.SIGTERM):
		return syscall.SIGTERM, nil
	}
	return 0, connect.Errorf(connect.CodeInvalidArgument, "the signal is %.40v, and must be SIGNAL_SIGTERM or SIGNAL_SIGKILL", r.Signal)
}

type processInput struct {
	Stdin []byte `json:"stdin"`
	PTY   []byte `json:"pty"`
}

type sendInputRequest struct {
	processRequest
	Input processInput `json:"input"`
}

// streamInputRequest has neither field if it is a keepalive.
type streamInputRequest struct {
	Start *processRequest `json:"start"`
	Data  *struct {
		Input processInput `json:"input"`
	} `json:"data"`
}

type processInfo struct {
	Config processConfig `json:"config"`
	PID    int           `json:"pid"`
	Tag    string        `json:"tag,omitempty"`
}

type listResponse struct {
	Processes []processInfo `json:"processes"`
}

// processResponse is StartResponse and ConnectResponse.
type processResponse struct {
	Event processEvent `json:"event"`
}

type processEvent struct {
	Start     *startEvent   `json:"start,omitzero"`
	Data      *dataEvent    `json:"data,omitzero"`
	End       *endEvent     `json:"end,omitzero"`
	Keepalive *emptyMessage `json:"keepalive,omitzero"`
}

type startEvent struct {
	PID int `json:"pid"`
}

type dataEvent struct {
	Stdout []byte `json:"stdout,omitzero"`
	Stderr []byte `json:"stderr,omitzero"`
	PTY    []byte `json:"pty,omitzero"`
}

type endEvent struct {
	ExitCode int    `json:"exitCode"`
	Exited   bool   `json:"exited"`
	Status   string `json:"status"`
	Error    string `json:"error,omitempty"`
}
