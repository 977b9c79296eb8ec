package berth

import (
	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/sandbox"
	"github.com/berth/berth/internal/sandbox/store"
	"github.com/berth/berth/internal/wire"
)

// Errors are matched with errors.Is. A command that fails is not an error:
// its Result has the exit code.
var (
	// ErrNoSandbox means that the sandbox was never created, or was removed.
	ErrNoSandbox = store.ErrNoSandbox
	// ErrClosed means that the Sandbox was used after Close.
	ErrClosed = sandbox.ErrClosed
	// ErrUnavailable means that the backend's engine is missing, down or hung.
	ErrUnavailable = backend.ErrUnavailable
	// ErrConnectionLost means that the connection was lost during a call. The call
	// may have taken effect, so Berth does not repeat it. The next one attaches again.
	ErrConnectionLost = wire.ErrClosed
	// ErrConfig means that a setting is invalid, or that the backend cannot honour it.
	ErrConfig = config.ErrSetting
	// ErrDrift means that the settings have changed in a way that cannot be applied
	// safely to the existing sandbox. The message names them and the remedy, which
	// is usually Recreate.
	ErrDrift = sandbox.ErrDrift
	// ErrPaused means that the sandbox is paused, and that the call was not made.
	ErrPaused = sandbox.ErrPaused
	// ErrSandboxLimit means that terminal.max_sandboxes allows no further sandbox to start. Nothing
	// was changed, and the call may be repeated once another has been stopped or removed.
	ErrSandboxLimit = sandbox.ErrSandboxLimit

	// ErrInvalid means that a call's arguments are invalid.
	ErrInvalid error = wire.Invalid
	// ErrNotFound means that something is missing in the sandbox.
	ErrNotFound error = wire.NotFound
	// ErrExists means that a name is in use.
	ErrExists error = wire.Conflict
	// ErrTooLarge means that a call exceeds a stated limit, or that the disk is full.
	ErrTooLarge error = wire.TooLarge
	// ErrUnsupported means that this backend or guest lacks the operation.
	ErrUnsupported error = wire.Unsupported
)

// Errors of the calls on files. After any of them, the files are as they were.
var (
	// ErrNoMatch means that the text to replace is not in the file. The message shows the nearest.
	ErrNoMatch error = wire.NoMatch
	// ErrAmbiguous means that the text to replace has several matches. The message lists them.
	ErrAmbiguous error = wire.Ambiguous
	// ErrFileExists means that the file to create already exists.
	ErrFileExists error = wire.Exists
	// ErrFileDenied means that the sandbox's user may not read or write a file.
	ErrFileDenied error = wire.Denied
	// ErrMasked means that the input contains a mask instead of the hidden value.
	ErrMasked error = wire.Masked
)
