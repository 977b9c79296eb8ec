package sandbox

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/secret"
	"github.com/berth/berth/internal/wire"
)

// ErrNotRunning means that a passive call found its sandbox in another state.
var ErrNotRunning = errors.New("the sandbox is not running")

// passiveStateAge is how long a passive session trusts that its sandbox runs. The connection of a paused one stays open.
const passiveStateAge = time.Second

type passiveKey struct{}

// WithPassiveAccess returns a context whose calls never start or resume a sandbox, and do not count as a use of it.
func WithPassiveAccess(ctx context.Context) context.Context {
	return context.WithValue(ctx, passiveKey{}, true)
}

func isPassive(ctx context.Context) bool { return ctx.Value(passiveKey{}) != nil }

// passiveSessionCache holds the session of a client's passive calls, whose connection no other call uses.
type passiveSessionCache struct {
	mu      sync.Mutex
	session *GuestSession
}

// withPassiveSession is WithSession for a context from WithPassiveAccess.
func (c *Client) withPassiveSession(ctx context.Context, call func(*GuestSession) error) (err error) {
	for range 2 {
		var session *GuestSession
		if session, err = c.ensurePassiveSession(ctx); err != nil {
			return err
		}
		if err = call(session); !errors.Is(err, wire.ErrNotSent) {
			break
		}
	}
	return err
}

func (c *Client) ensurePassiveSession(ctx context.Context) (*GuestSession, error) {
	c.passive.mu.Lock()
	defer c.passive.mu.Unlock()
	if _, err := c.getSession(); err != nil {
		return nil, err
	}
	previous := c.passive.session
	if previous.isOpen() && time.Now().Before(previous.expiresAt) && !previous.sandbox.HasPauseMarker() {
		return previous, nil
	}
	session, err := c.openPassiveSession(ctx, previous)
	if err == nil {
		c.passive.session = session
	}
	return session, err
}

// openPassiveSession checks that the sandbox runs, and reuses the connection of previous if that is open. previous may be nil.
func (c *components) openPassiveSession(ctx context.Context, previous *GuestSession) (*GuestSession, error) {
	sandbox, err := c.resolveExisting()
	if err != nil {
		return nil, err
	}
	status, err := sandbox.FindStatus(ctx)
	if err != nil {
		return nil, err
	}
	if state := sandbox.summarize(status).State; state != backend.Running {
		return nil, fmt.Errorf("%w: it is %s", ErrNotRunning, state)
	}
	variables, err := sandbox.listVariables()
	if err != nil {
		return nil, err
	}
	c.secrets.Add(secret.FromVariables(variables))
	session := &GuestSession{Env: variables, sandbox: sandbox, expiresAt: time.Now().Add(passiveStateAge)}
	if previous.isOpen() {
		session.Conn = previous.Conn
		return session, nil
	}
	conn, guest, err := callOnNewConn(ctx, sandbox, activityTimeout, wire.Observe, wire.None{})
	if err != nil {
		return nil, err
	}
	if !guest.Booted {
		_ = conn.Close()
		return nil, fmt.Errorf("%w: it is starting", ErrNotRunning)
	}
	session.Conn = conn
	return session, nil
}

func (p *passiveSessionCache) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.session != nil {
		_ = p.session.Conn.Close()
	}
}
