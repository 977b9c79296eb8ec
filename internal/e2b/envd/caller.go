package envd

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"connectrpc.com/connect/v2"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/e2b/endpoint"
	"github.com/berth/berth/internal/wire"
)

const rootUser = "root"

// caller is the sandbox of a request, and the user that the request names.
type caller struct {
	*endpoint.Sandbox
	// user is empty for the sandbox's default user.
	user string
}

func newCaller(ctx context.Context, username string) caller {
	sandbox := endpoint.FromContext(ctx)
	if username == sandbox.DefaultUser {
		username = ""
	}
	return caller{Sandbox: sandbox, user: username}
}

// getRPCCaller returns the caller of an RPC, whose user is in the Basic credentials.
func getRPCCaller(ctx context.Context) caller {
	username, _, _ := getHTTPRequest(ctx).BasicAuth()
	return newCaller(ctx, username)
}

// resolvePath returns the Berth path for an E2B path. An empty one is the template's
// working directory, and a relative one starts in the user's home directory.
func (c caller) resolvePath(path string) string {
	path = cmp.Or(path, c.Workdir, "~")
	if path == "~" || strings.HasPrefix(path, "~/") || strings.HasPrefix(path, "/") {
		return path
	}
	return "~/" + path
}

// fileAccess is the user with which an operation on files runs.
type fileAccess struct {
	berth.Files
	caller caller
	// owner and home are set if root acts for the caller's user. They are that user's name and home directory.
	owner, home string
}

// resolvePath is caller.resolvePath for the user of a.Files.
func (a fileAccess) resolvePath(path string) string {
	path = a.caller.resolvePath(path)
	if rest, isInHome := strings.CutPrefix(path, "~"); isInHome && a.home != "" {
		return a.home + rest
	}
	return path
}

// withFiles runs operation as the caller's user, and again as root if it is denied. envd is root, and uses the
// user only for relative paths and as the owner of new files. Trying the user first avoids starting root's guest.
func (c caller) withFiles(ctx context.Context, operation func(fileAccess) error) error {
	files := c.Client.Files(berth.FileOptions{User: c.user})
	owner := cmp.Or(c.user, c.DefaultUser)
	err := operation(fileAccess{Files: files, caller: c})
	if !errors.Is(err, berth.ErrFileDenied) || owner == rootUser {
		return err
	}
	home, homeErr := files.Describe(ctx, "~")
	if homeErr != nil {
		return err
	}
	rootErr := operation(fileAccess{Files: c.Client.Files(berth.FileOptions{User: rootUser}), caller: c, owner: owner, home: home.Path})
	if errors.Is(rootErr, berth.ErrUnsupported) { // the sandbox has one user
		return err
	}
	return rootErr
}

// errSandboxStopped has the wording of E2B's proxy, on which the SDKs ask /health whether the sandbox still runs.
var errSandboxStopped = errors.New("the connection to the sandbox ended before the stream completed")

// translateErrors is the interceptor that gives each failure its code.
func translateErrors(next connect.ServerFunc) connect.ServerFunc {
	return func(ctx context.Context, spec connect.Spec, stream connect.ServerStream) error {
		if err := next(ctx, spec, stream); err != nil {
			return getRPCCaller(ctx).classifyError(ctx, err)
		}
		return nil
	}
}

// classifyError returns err with the code that the SDKs turn into the matching class.
func (c caller) classifyError(ctx context.Context, err error) *connect.Error {
	if classified, isClassified := errors.AsType[*connect.Error](err); isClassified {
		return classified
	}
	code := connect.CodeInternal
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		code = connect.CodeDeadlineExceeded
	case errors.Is(err, context.Canceled):
		code = connect.CodeCanceled
	case errors.Is(err, berth.ErrNoSandbox), errors.Is(err, berth.ErrPaused):
		return connect.Errorf(connect.CodeUnavailable, "The sandbox was not found: %v", errSandboxStopped)
	case errors.Is(err, errSandboxStopped), errors.Is(err, berth.ErrConnectionLost), errors.Is(err, berth.ErrClosed),
		errors.Is(err, wire.Stopped):
		return connect.NewError(connect.CodeUnavailable, errSandboxStopped.Error())
	case errors.Is(err, berth.ErrInvalid) && c.isUserUnknown(ctx):
		return connect.Errorf(connect.CodeUnauthenticated, "invalid username: '%.80s'", c.user)
	case errors.Is(err, berth.ErrInvalid), errors.Is(err, berth.ErrMasked):
		code = connect.CodeInvalidArgument
	case errors.Is(err, berth.ErrNotFound):
		code = connect.CodeNotFound
	case errors.Is(err, berth.ErrFileExists):
		code = connect.CodeAlreadyExists
	case errors.Is(err, berth.ErrExists):
		code = connect.CodeFailedPrecondition
	case errors.Is(err, berth.ErrFileDenied):
		code = connect.CodePermissionDenied
	case errors.Is(err, berth.ErrTooLarge):
		code = connect.CodeResourceExhausted
	case errors.Is(err, berth.ErrUnsupported):
		code = connect.CodeUnimplemented
	}
	return connect.NewError(code, c.Client.Mask(err.Error()))
}

// isUserUnknown reports whether the sandbox rejects the user in a call whose other arguments are valid.
func (c caller) isUserUnknown(ctx context.Context) bool {
	if c.user == "" {
		return false
	}
	_, err := c.Client.Files(berth.FileOptions{User: c.user}).Describe(ctx, "/")
	return errors.Is(err, berth.ErrInvalid)
}
