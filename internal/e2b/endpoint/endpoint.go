// Package endpoint passes the sandbox of an authenticated request from package e2b to the services that E2B runs inside a sandbox.
package endpoint

import (
	"context"

	"github.com/berth/berth"
)

// Sandbox is the running sandbox that a request addresses.
type Sandbox struct {
	// ID is E2B's sandbox ID, and Berth's task.
	ID string
	// Client is pooled, and is valid until the handler returns. It must not be closed.
	Client *berth.Sandbox
	// DefaultUser is the name of the account that Client uses when a call names no user.
	DefaultUser string
	// Workdir is the template's working directory. It is empty if that is the user's home directory.
	Workdir string
	// SearchPath is the sandbox's PATH, or empty if the template sets none. On E2B every user has it,
	// whereas Berth gives other users only the entries that DefaultUser cannot write to.
	SearchPath string
	// CPUCount, MemoryMB and DiskMB are the totals that metrics report.
	CPUCount, MemoryMB, DiskMB int
}

type contextKey struct{}

// NewContext returns a copy of ctx that carries sandbox.
func NewContext(ctx context.Context, sandbox *Sandbox) context.Context {
	return context.WithValue(ctx, contextKey{}, sandbox)
}

// FromContext returns the sandbox that NewContext stored in ctx, or nil.
func FromContext(ctx context.Context) *Sandbox {
	sandbox, _ := ctx.Value(contextKey{}).(*Sandbox)
	return sandbox
}
