package sandbox

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/sandbox/store"
	"github.com/berth/berth/internal/secret"
	"github.com/berth/berth/internal/wire"
)

const (
	// pingInterval is how often a guest with a call in progress is checked for liveness.
	pingInterval = 400 * time.Millisecond
	// engineCheckInterval is how often the engine is asked about a silent guest.
	engineCheckInterval = 5 * pingInterval
	// silenceTimeout is how long a running guest may leave pings unanswered.
	silenceTimeout = time.Minute
	// maxSessionAge is how often a client in use repeats the handshake, which also records its use.
	maxSessionAge = time.Minute
)

// connector opens sessions, and monitors their connections.
type connector struct {
	id      store.Identity
	notices *Notices
	auditor *Auditor
	secrets *secret.Tracker
	// bootingCount counts this client's calls that hold the lock and wait for the guest.
	bootingCount atomic.Int32
}

// connect performs the handshake, on previous's connection if that still works:
// a private guest would end with it. previous may be nil.
func (c *connector) connect(ctx context.Context, sandbox resolvedSandbox, previous *GuestSession) (*GuestSession, error) {
	if previous.isOpen() {
		session, err := c.performHandshake(ctx, previous.Conn, sandbox)
		if err == nil || ctx.Err() != nil || errors.As(err, new(*config.Error)) {
			return session, err
		}
	}
	if session := c.connectThroughMaster(ctx, sandbox); session != nil {
		return session, nil
	}
	conn, err := dialGuest(ctx, sandbox)
	if err != nil {
		return nil, err
	}
	handshakeCtx, failHandshake := context.WithCancelCause(ctx)
	defer failHandshake(nil)
	monitored := sandbox.Sandbox // the monitor outlives this call, during which the record may change
	go c.monitorConn(conn, sandbox.driver, &monitored, failHandshake)
	cancelClose := context.AfterFunc(handshakeCtx, func() { _ = conn.Close() })
	session, err := c.performHandshake(handshakeCtx, conn, sandbox)
	if !cancelClose() {
		return nil, context.Cause(handshakeCtx)
	}
	if err != nil {
		_ = conn.Close()
	}
	return session, err
}

// performHandshake sends the configured variables, and learns the guest's state and features.
func (c *connector) performHandshake(ctx context.Context, conn *wire.Conn, sandbox resolvedSandbox) (*GuestSession, error) {
	variables, err := sandbox.listVariables()
	if err != nil {
		return nil, err
	}
	idleTimeout := sandbox.getIdleTimeout()
	maxAge := maxSessionAge
	if idleTimeout > 0 {
		maxAge = min(maxAge, idleTimeout/4)
	}
	request := wire.HelloRequest{Version: wire.Version, Env: variables, Owner: sandbox.Sandbox.Private, Idle: idleTimeout}
	guest, err := conn.Handshake(ctx, request)
	if err != nil {
		return nil, err
	}
	if err := ensureAuthorityIsTrusted(ctx, conn, sandbox, guest); err != nil {
		return nil, err
	}
	masked := secret.FromVariables(variables)
	c.secrets.Add(masked)
	secrets := sandbox.describeSecrets()
	if err := sendSecretsToProxy(sandbox, masked, secrets.values); err != nil {
		c.notices.Add("the network proxy may not have the current secrets; `berth stop` restarts it: " + err.Error())
	}
	return &GuestSession{Conn: conn, Env: variables, sandbox: sandbox, guest: guest, secrets: secrets, expiresAt: time.Now().Add(maxAge)}, nil
}

// monitorConn keeps a private guest alive, and finds out why a guest is silent. The
// connection of a paused container stays open, so nothing else would.
func (c *connector) monitorConn(conn *wire.Conn, driver backend.Backend, sandbox *backend.Sandbox, failHandshake func(error)) {
	ticker := time.NewTicker(pingInterval)
	defer ticker.Stop()
	var (
		isPinging       atomic.Bool
		isWaiting       bool
		receivedCount   uint64
		lastEngineCheck time.Time
	)
	for lastResponse := time.Now(); ; {
		select {
		case <-conn.Done():
			return
		case <-ticker.C:
		}
		switch count := conn.Received(); {
		case count != receivedCount || !isWaiting:
			receivedCount = count
			lastResponse = time.Now()
		case c.isPausedByUser():
			failHandshake(ErrPaused) // a call that has begun waits for the resume
			lastResponse = time.Now()
		case time.Since(lastResponse) > silenceTimeout:
			failHandshake(fmt.Errorf("the sandbox has not answered for %v; `berth stop` restarts it", silenceTimeout))
			_ = conn.Close()
		case time.Since(lastEngineCheck) > engineCheckInterval:
			if isHeldPaused, err := c.resumeIfPaused(conn, driver, sandbox); err != nil {
				failHandshake(err)
			} else if isHeldPaused {
				lastResponse = time.Now()
			}
			lastEngineCheck = time.Now()
		}
		isWaiting = conn.Calls() > 0
		// A ping may block behind data that a frozen guest is not reading.
		if (isWaiting || sandbox.Private) && isPinging.CompareAndSwap(false, true) {
			go func() {
				_ = conn.Ping()
				isPinging.Store(false)
			}()
		}
	}
}

// isPausedByUser reports whether the record says paused, which only an operation or a new call may undo.
func (c *connector) isPausedByUser() bool {
	record, _ := c.id.ReadRecord()
	return record != nil && record.IsPaused
}

// resumeIfPaused unpauses a silent sandbox, and closes conn if the sandbox is gone. It reports
// whether another process keeps it paused, as one that saves a snapshot does.
func (c *connector) resumeIfPaused(conn *wire.Conn, driver backend.Backend, sandbox *backend.Sandbox) (isHeldPaused bool, err error) {
	ctx := context.Background()
	status, err := driver.Find(ctx, sandbox)
	if err != nil || status.State == backend.Running {
		return false, err
	}
	if status.State != backend.Paused {
		return false, conn.Close()
	}
	unlock, err := c.id.TryLock(ctx)
	if unlock != nil {
		defer unlock()
	} else if c.bootingCount.Load() == 0 {
		return true, err
	}
	if status, err = driver.Find(ctx, sandbox); err != nil || status.State != backend.Paused || c.isPausedByUser() {
		return false, err
	}
	c.notices.Add(noticeUnpaused)
	if _, err := driver.Start(ctx, sandbox, status); err == nil { // or another client was quicker, or the next check retries
		c.auditor.RecordLifecycle("unpause")
	}
	return false, nil
}
