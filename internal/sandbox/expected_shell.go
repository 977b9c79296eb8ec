package sandbox

import "context"

type expectedShellKey struct{}

// WithExpectedShell returns the context of a caller that runs a command in the named shell as soon as it has attached.
// If it has to boot the sandbox, that shell starts during the boot. A user other than "" has no effect.
func WithExpectedShell(ctx context.Context, name, user string) context.Context {
	if user != "" {
		return ctx
	}
	return context.WithValue(ctx, expectedShellKey{}, &name)
}

// getExpectedShell returns the name of WithExpectedShell, or nil.
func getExpectedShell(ctx context.Context) *string {
	name, _ := ctx.Value(expectedShellKey{}).(*string)
	return name
}
