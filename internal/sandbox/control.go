package sandbox

import (
	"context"
	"fmt"
	"time"

	"github.com/berth/berth/internal/wire"
)

// The calls in this file need no handshake, and do not count as a use of the sandbox.

const (
	// holdTimeout is how long a guest has to save its shells and end its processes.
	holdTimeout = 30 * time.Second
	// activityTimeout is how long a running guest has to report its activity.
	activityTimeout = 10 * time.Second
)

func dialGuest(ctx context.Context, sandbox resolvedSandbox) (*wire.Conn, error) {
	transport, err := sandbox.driver.Dial(ctx, &sandbox.Sandbox)
	if err != nil {
		return nil, err
	}
	return wire.NewClient(transport), nil
}

// callOnNewConn makes one call, and returns its connection open.
func callOnNewConn[Request, Result any](
	ctx context.Context, sandbox resolvedSandbox, timeout time.Duration, method wire.Method[Request, Result], request Request,
) (conn *wire.Conn, result Result, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("the sandbox did not answer within %v", timeout))
	defer cancel()
	dialed, err := dialGuest(ctx, sandbox)
	if err != nil {
		return nil, result, err
	}
	defer context.AfterFunc(ctx, func() { _ = dialed.Close() })()
	if result, err = method.Call(ctx, dialed, request); err == nil {
		return dialed, result, nil
	}
	_ = dialed.Close()
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return nil, result, err
}

// holdGuest makes new calls to a running sandbox wait until the connection is closed.
func holdGuest(ctx context.Context, sandbox resolvedSandbox, request wire.HoldRequest) (*wire.Conn, wire.HoldResult, error) {
	getMasterDir(sandbox.Identity).WaitUntilStarted(ctx) // the shell that starts its relay would count as a process
	return callOnNewConn(ctx, sandbox, holdTimeout, wire.Hold, request)
}

func queryActivity(ctx context.Context, sandbox resolvedSandbox, request wire.ActivityRequest) (wire.ActivityResult, error) {
	getMasterDir(sandbox.Identity).WaitUntilStarted(ctx) // as in holdGuest
	conn, activity, err := callOnNewConn(ctx, sandbox, activityTimeout, wire.Activity, request)
	if err != nil {
		return activity, err
	}
	return activity, conn.Close()
}
