package modal

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backend/cloud"
	"github.com/berth/berth/internal/subprocess"
)

// Program links Modal's SDK, which would slow the start of every other command.
// It is run as `berth-modal Protocol VERB` with a Request on stdin and a Reply on
// stdout, or as `berth-modal Protocol exec APP NAME SCRIPT`.
const (
	Program = "berth-modal"
	// Protocol changes when the two programs could misunderstand each other.
	Protocol = "v1"
	// ExitUnavailable is its exit code when Modal cannot be reached, or refuses the token.
	ExitUnavailable = 69
)

// The verbs.
const (
	// Find gives the ID of the running sandbox with the machine's name, if there is one.
	Find = "find"
	// Create starts the machine, from Request.Snapshot if that is set, and gives its ID.
	Create = "create"
	// Snapshot saves the files of the running sandbox ID, with no expiry.
	Snapshot = "snapshot"
	// ExitSnapshot returns what Modal saved when the sandbox ID exited, if any.
	ExitSnapshot = "exit-snapshot"
	// Terminate kills the sandbox ID.
	Terminate = "terminate"
	// Discard deletes Request.Snapshot.
	Discard = "discard"
)

// Request holds what any verb needs.
type Request struct {
	App      string        `json:"app"`
	Machine  cloud.Machine `json:"machine"`
	Lifetime time.Duration `json:"lifetime"`
	ID       string        `json:"id,omitempty"`
	Snapshot string        `json:"snapshot,omitempty"`
}

// Reply holds what any verb gives.
type Reply struct {
	ID       string `json:"id,omitempty"`
	Snapshot string `json:"snapshot,omitempty"`
}

// findCommand looks for Program beside this program and then on the PATH, and gives it
// Modal's variables from the profile's .env.
func (s service) findCommand() (subprocess.Command, error) {
	self, _ := os.Executable()
	candidatePaths := []string{filepath.Join(filepath.Dir(self), Program), Program}
	if provided := os.Getenv("BERTH_MODAL_BINARY"); provided != "" {
		candidatePaths = []string{provided}
	}
	for _, name := range candidatePaths {
		if path, err := exec.LookPath(name); err == nil {
			tool := subprocess.Command{Path: path, Args: []string{Protocol}}
			for name := range s.Config.Dotenv() {
				if value, _ := s.Config.Lookup(name); strings.HasPrefix(name, "MODAL_") {
					tool.Env = append(tool.Env, name+"="+value)
				}
			}
			return tool, nil
		}
	}
	return subprocess.Command{}, fmt.Errorf("%w: the modal backend needs %s beside berth, on the PATH or at BERTH_MODAL_BINARY; "+
		"`go install github.com/berth/berth/cmd/%[2]s@latest` builds it",
		backend.ErrUnavailable, Program)
}

func (s service) call(ctx context.Context, verb string, req Request) (reply Reply, err error) {
	tool, err := s.findCommand()
	if err != nil {
		return reply, err
	}
	input, _ := json.Marshal(req) // strings and numbers always encode
	var output bytes.Buffer
	err = tool.Run(ctx, bytes.NewReader(input), &output, nil, verb)
	if failure := (*subprocess.ExitError)(nil); errors.As(err, &failure) && failure.ExitCode == ExitUnavailable {
		return reply, fmt.Errorf("%w: %w", backend.ErrUnavailable, err)
	}
	if err == nil {
		err = json.Unmarshal(output.Bytes(), &reply)
	}
	return reply, err
}
