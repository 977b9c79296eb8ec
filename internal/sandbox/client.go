package sandbox

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth/berth/internal/audit"
	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/sandbox/store"
	"github.com/berth/berth/internal/secret"
	"github.com/berth/berth/internal/wire"
)

// components are what the types that act for one client share.
type components struct {
	// Identity is the client's sandbox.
	Identity store.Identity
	Notices  *Notices
	Auditor  *Auditor

	options   Options
	mode      Mode
	secrets   *secret.Tracker
	resolver  *resolver
	connector *connector

	// requiredInstanceID, if set, hides any other sandbox of the identity from operations.
	requiredInstanceID string
	// hasCreated means that this client has created a sandbox, with the metadata in its options.
	hasCreated atomic.Bool
	// mustNotCreate means that this client has given its sandbox a TTL, which creating it again would defeat.
	mustNotCreate atomic.Bool
}

// Client runs one caller's calls on a session with the guest, which it renews as
// necessary. It is safe for concurrent use.
type Client struct {
	*components
	// attachLock is held while a call attaches, and during an operation that ends the session.
	attachLock chan struct{}
	passive    passiveSessionCache
	// fallbackErr is the result of store.Identity.CheckFallback. clearFallbackMarkers, if set, follows the sandbox's creation.
	fallbackErr          error
	clearFallbackMarkers func()

	mu       sync.Mutex
	session  *GuestSession
	isClosed bool
}

func newClient(profile Profile, id store.Identity, overrides map[string]string, mode Mode) *Client {
	notices := &Notices{}
	secrets := &secret.Tracker{}
	auditor := &Auditor{log: audit.NewLog(id.Home.Dir(), id.StorageOwner().Dir()), baseDir: id.BaseDir, secrets: secrets, notices: notices}
	return &Client{attachLock: make(chan struct{}, 1), components: &components{
		Identity:  id,
		Notices:   notices,
		Auditor:   auditor,
		options:   profile.Options,
		mode:      mode,
		secrets:   secrets,
		resolver:  &resolver{profile: profile, overrides: overrides, secrets: secrets},
		connector: &connector{id: id, notices: notices, auditor: auditor, secrets: secrets},
	}}
}

// Operations returns the state transitions that users request.
func (c *Client) Operations() Operations { return Operations{c} }

// Inspector returns what describes the sandbox without starting it.
func (c *Client) Inspector() Inspector { return Inspector{c} }

// CheckFallback rejects a destructive operation on a sandbox that was selected only because the directory's own one is gone.
func (c *Client) CheckFallback() error { return c.fallbackErr }

// Warn passes a warning to Options.Warn, if that is set.
func (c *Client) Warn(warning string) { c.options.reportWarnings(warning) }

// Attach makes the sandbox run, with the metadata in the options of a client that may create it. If that fails, it closes the client.
func (c *Client) Attach(ctx context.Context) error {
	_, err := c.ensureSession(ctx)
	if c.hasCreated.Load() && c.clearFallbackMarkers != nil {
		c.clearFallbackMarkers()
	}
	update := c.options.getUpdate()
	if err == nil && c.mode == CreateIfMissing && !c.hasCreated.Load() && !update.IsEmpty() {
		err = c.Operations().Update(ctx, update)
	}
	if err != nil {
		_ = c.Close()
	}
	c.mustNotCreate.Store(update.TTL > 0)
	return err
}

// Close ends the session, and removes a private sandbox.
func (c *Client) Close() error {
	c.mu.Lock()
	wasClosed := c.isClosed
	c.isClosed = true
	session := c.session
	c.mu.Unlock()
	session.ensureMaster()
	c.closeSession()
	c.passive.close()
	if wasClosed || !c.Identity.IsPrivate() {
		return nil
	}
	if err := c.Operations().Remove(context.Background()); !errors.Is(err, store.ErrNoSandbox) {
		return err
	}
	return nil
}

// Mask hides the sandbox's secrets in text, such as a path or an error: those that
// are configured, and those that this client has seen. It starts nothing.
func (c *Client) Mask(text string) string {
	if session, _ := c.getSession(); session == nil || !session.hasCurrentSettings() {
		_, _ = c.resolveOrNew() // which adds to c.secrets; broken settings leave those that are known
	}
	return c.secrets.Mask(text)
}

// WithSession runs call on a live session, and once more if its request was never sent.
func (c *Client) WithSession(ctx context.Context, call func(*GuestSession) error) (err error) {
	if isPassive(ctx) {
		return c.withPassiveSession(ctx, call)
	}
	for range 2 {
		var session *GuestSession
		if session, err = c.ensureSession(ctx); err != nil {
			return err
		}
		if err = c.runCall(ctx, session, call); !errors.Is(err, wire.ErrNotSent) {
			break
		}
	}
	return err
}

// Command describes shell text that a call runs.
type Command struct {
	// Action is the audit record's: exec, job, terminal or code.
	Action, Text, Shell, Workdir string
	// Context names the code context that runs Text.
	Context string
	// User is as in wire.Method.WithUser.
	User string
	// RejectMasks fails the call if Text contains a mask.
	RejectMasks bool
	// Secrets are this command's own, in addition to the sandbox's.
	Secrets secret.Set
}

// WithCommand is WithSession for a call that runs a command. It checks and audits the
// command first, and call must record the result.
func (c *Client) WithCommand(ctx context.Context, command Command, call func(*GuestSession, RecordResult) error) error {
	if err := wire.ValidateUser(command.User); err != nil {
		return err
	}
	return c.WithSession(ctx, func(session *GuestSession) error {
		if command.RejectMasks {
			if err := secret.RejectMasks(command.Text, session.Env); err != nil {
				return err
			}
		}
		appendEvent := c.Auditor.log.Append
		if command.Action == "exec" { // a terminal records its result after call has returned
			appender := audit.Appender{Log: c.Auditor.log}
			defer appender.Close()
			appendEvent = appender.Append
		}
		err := call(session, c.Auditor.recordCommand(appendEvent, command))
		if command.User != "" && errors.Is(err, wire.Unsupported) {
			return fmt.Errorf("on the %s backend: %w", session.sandbox.Backend, err)
		}
		return err
	})
}

// WithSessionIfRunning is WithSession for a call that must not start the sandbox, even
// if this client has yet to notice that it has stopped.
func (c *Client) WithSessionIfRunning(ctx context.Context, call func(*GuestSession) error) error {
	if session, err := c.getSession(); err == nil && session.isCurrent() {
		if err := c.runCall(ctx, session, call); !errors.Is(err, wire.ErrNotSent) {
			return err
		}
	}
	if err := c.requireRunning(ctx); err != nil {
		return err
	}
	return c.WithSession(ctx, call)
}

// WithSessionIgnoringDrift runs call on a sandbox that has rejected changed settings.
// If the sandbox is not running, it returns driftErr.
func (c *Client) WithSessionIgnoringDrift(ctx context.Context, driftErr error, call func(*GuestSession) error) error {
	sandbox, err := c.resolveExisting()
	if err != nil {
		return driftErr
	}
	previous, err := c.getSession()
	if err != nil {
		return err
	}
	session, err := c.connector.connect(ctx, sandbox, previous)
	if err != nil {
		return driftErr
	}
	if previous == nil || previous.Conn != session.Conn {
		defer func() { _ = session.Conn.Close() }()
	}
	if !session.guest.Booted {
		return driftErr
	}
	return call(session)
}

func (c *Client) runCall(ctx context.Context, session *GuestSession, call func(*GuestSession) error) error {
	ensureProxy(ctx, session, c.Notices)
	if err := session.syncFiles(ctx); err != nil {
		return err
	}
	defer session.repairProject(ctx, time.Now())
	return call(session)
}

// requireRunning fails unless the sandbox runs. It asks the engine only if this client has no connection.
func (c *Client) requireRunning(ctx context.Context) error {
	if session, err := c.getSession(); err != nil || session.isOpen() && !session.sandbox.HasPauseMarker() {
		return err
	}
	summary, err := c.Inspector().Describe(ctx)
	if err == nil && summary.State == backend.Paused && summary.IsPaused {
		return ErrPaused
	}
	if err == nil && summary.State != backend.Running {
		return fmt.Errorf("the sandbox is %s", summary.State)
	}
	return err
}

// ensureSession returns a session with the running, booted guest.
func (c *Client) ensureSession(ctx context.Context) (*GuestSession, error) {
	session, err := c.getSession()
	if err != nil || session.isCurrent() {
		return session, err
	}
	unlock, err := c.lockAttach(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()
	previous, err := c.getSession()
	if err != nil || previous.isCurrent() {
		return previous, err
	}
	if session, err = c.attach(ctx, previous); err != nil {
		return nil, err
	}
	c.resolver.areOverridesStored.Store(true)
	session.sandbox.MarkUsed()
	if previous != nil && previous.Conn != session.Conn {
		_ = previous.Conn.Close()
	}
	if previous != nil && previous.guest.Instance != session.guest.Instance {
		notice := noticeReplaced
		if c.Identity.IsPrivate() { // the reaper has deleted its record
			notice = noticeExpired
		} else if previous.sandbox.IsExpired() && previous.sandbox.Sandbox.InstanceID != session.sandbox.Sandbox.InstanceID {
			notice = noticeTTLExpired
		}
		c.Notices.addIfEmpty(notice)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isClosed {
		_ = session.Conn.Close()
		return nil, ErrClosed
	}
	c.session = session
	return session, nil
}

// lockAttach keeps this client's other goroutines from attaching.
func (c *Client) lockAttach(ctx context.Context) (unlock func(), err error) {
	select {
	case c.attachLock <- struct{}{}:
		return func() { <-c.attachLock }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (c *Client) getSession() (*GuestSession, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isClosed {
		return nil, ErrClosed
	}
	return c.session, nil
}

func (c *Client) closeSession() {
	c.mu.Lock()
	session := c.session
	c.session = nil
	c.mu.Unlock()
	if session != nil {
		_ = session.Conn.Close()
	}
}
