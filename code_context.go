package berth

import (
	"context"
	"time"

	"github.com/berth/berth/internal/wire"
)

// CodeContextSpec describes a new code context.
type CodeContextSpec struct {
	// Name has at most 64 letters, digits, dots, hyphens and underscores. An empty one is generated.
	Name string
	// Language is python, node or typescript. It defaults to python.
	Language string
	// Cwd is the directory in which the interpreter starts. It defaults to the shell's.
	Cwd string
	// Shell names the shell whose exported variables the interpreter starts with, so an activated virtualenv applies.
	Shell string
	// User is as in Command. Each user has contexts of its own.
	User string
}

// CodeContextRef selects a code context.
type CodeContextRef struct {
	Name string
	// User is empty for the sandbox's own user.
	User string
}

// CodeContext describes a code context.
type CodeContext struct {
	Name     string `json:"name"`
	Language string `json:"language"`
	// Cwd is the interpreter's directory after its last call.
	Cwd string `json:"cwd"`
	// State is idle, busy or stopped. The next call starts the interpreter of a stopped context.
	State          string    `json:"state" enum:"idle,busy,stopped"`
	PID            int       `json:"pid" doc:"0 if it is stopped."`
	ExecutionCount int       `json:"execution_count"`
	Created        time.Time `json:"created"`
}

// CreateContext creates a code context and starts its interpreter. A name that is taken is ErrExists.
func (s *Sandbox) CreateContext(ctx context.Context, spec CodeContextSpec) (CodeContext, error) {
	request := wire.CodeContextSpec{Name: spec.Name, Language: spec.Language, Cwd: spec.Cwd, Shell: spec.Shell}
	created, err := callMethod(ctx, s, wire.CreateContext.WithUser(spec.User), request, wire.IO{})
	return CodeContext(created), err
}

// ListContexts returns the code contexts of user, the oldest first. An empty user is the sandbox's own.
func (s *Sandbox) ListContexts(ctx context.Context, user string) ([]CodeContext, error) {
	listed, err := callMethod(ctx, s, wire.ListContexts.WithUser(user), wire.None{}, wire.IO{})
	contexts := make([]CodeContext, len(listed))
	for index, description := range listed {
		contexts[index] = CodeContext(description)
	}
	return contexts, err
}

// RestartContext replaces a context's interpreter, which discards its variables and ends the code that it is running.
func (s *Sandbox) RestartContext(ctx context.Context, ref CodeContextRef) (CodeContext, error) {
	restarted, err := callMethod(ctx, s, wire.RestartContext.WithUser(ref.User), wire.CodeContextRef{Name: ref.Name}, wire.IO{})
	return CodeContext(restarted), err
}

// InterruptContext interrupts the code that a context is running for any client, and does not wait for it to stop.
func (s *Sandbox) InterruptContext(ctx context.Context, ref CodeContextRef) error {
	_, err := callMethod(ctx, s, wire.InterruptContext.WithUser(ref.User), wire.CodeContextRef{Name: ref.Name}, wire.IO{})
	return err
}

// DeleteContext deletes a context, and ends its interpreter with the processes in that one's session.
func (s *Sandbox) DeleteContext(ctx context.Context, ref CodeContextRef) error {
	_, err := callMethod(ctx, s, wire.DeleteContext.WithUser(ref.User), wire.CodeContextRef{Name: ref.Name}, wire.IO{})
	return err
}
