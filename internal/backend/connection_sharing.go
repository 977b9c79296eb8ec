package backend

import "context"

// ConnectionSharer is a Backend whose Dial may start the engine's exec, which is slow enough
// that processes share one connection. That connection must end when the guest does.
type ConnectionSharer interface {
	// ListDialInputs calls no engine.
	ListDialInputs(context.Context, *Sandbox) (DialInputs, error)
}

// MasterLimiter is a ConnectionSharer whose sandboxes share a limited number of sessions, which idle masters must not exhaust.
type MasterLimiter interface {
	// ListMasterLockPaths returns lock files, of which a master must hold one. It calls no engine.
	ListMasterLockPaths(*Sandbox) ([]string, error)
}

// DialInputs are what decides where Dial connects, with whose credentials, and whether it rejects the settings.
// Only clients with equal inputs share a connection.
type DialInputs struct {
	// Settings are compared as JSON.
	Settings []any
	// VariablePrefixes select environment variables by the start of their names.
	VariablePrefixes []string
	// Files are compared by size and modification time, and need not exist.
	Files []string
}
