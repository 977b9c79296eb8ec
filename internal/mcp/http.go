package mcp

import (
	"context"
	"net/http"
	"sync"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	// sessionTimeout ends the session of an HTTP client that makes no request for that long.
	sessionTimeout = time.Hour
	// firstStatelessRevision is the first revision of the protocol that has no sessions. Revisions are dates.
	firstStatelessRevision = "2026-07-28"
)

// Handler serves streamable HTTP until ctx ends. The caller must authenticate
// requests, and check their Host and Origin.
//
// Each session of the protocol is a client of its own, with the options that its
// first request gives. In a revision without sessions, all requests whose options
// have the same task and shell are one client.
func Handler(ctx context.Context, options func(*http.Request) Options) http.Handler {
	stateful := newStatefulHandler(ctx, options)
	stateless := newStatelessHandler(ctx, options)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Mcp-Protocol-Version") >= firstStatelessRevision {
			stateless.ServeHTTP(w, r)
			return
		}
		stateful.ServeHTTP(w, r)
	})
}

func newStatefulHandler(ctx context.Context, options func(*http.Request) Options) http.Handler {
	return sdk.NewStreamableHTTPHandler(func(r *http.Request) *sdk.Server {
		s := newSession(options(r))
		server := s.newServer()
		var watch sync.Once
		server.AddReceivingMiddleware(func(next sdk.MethodHandler) sdk.MethodHandler {
			return func(call context.Context, method string, req sdk.Request) (sdk.Result, error) {
				watch.Do(func() { go s.closeOnEnd(ctx, req.GetSession().(*sdk.ServerSession)) })
				return next(call, method, req)
			}
		})
		return server
	}, &sdk.StreamableHTTPOptions{SessionTimeout: sessionTimeout, MaxRequestBodyBytes: maxMessage, DisableLocalhostProtection: true})
}

// closeOnEnd closes the session when the protocol's own ends, or ctx does.
func (s *session) closeOnEnd(ctx context.Context, protocol *sdk.ServerSession) {
	defer context.AfterFunc(ctx, func() {
		s.cancel()
		_ = protocol.Close()
	})()
	_ = protocol.Wait()
	s.close()
}

// serverKey holds, in a request's context, the server that handles it.
type serverKey struct{}

func newStatelessHandler(ctx context.Context, options func(*http.Request) Options) http.Handler {
	pool := newSessionPool(ctx)
	handler := sdk.NewStreamableHTTPHandler(
		func(r *http.Request) *sdk.Server { return r.Context().Value(serverKey{}).(*sdk.Server) },
		&sdk.StreamableHTTPOptions{
			Stateless: true, PropagateRequestCancellation: true, MaxRequestBodyBytes: maxMessage, DisableLocalhostProtection: true,
		})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		shared, release := pool.acquire(options(r))
		defer release()
		requestCtx, cancel := context.WithCancel(context.WithValue(r.Context(), serverKey{}, shared.server))
		defer cancel()
		defer context.AfterFunc(ctx, cancel)()
		handler.ServeHTTP(w, r.WithContext(requestCtx))
	})
}

// sessionPool keeps the shell and the job cursors of requests that have no session of the protocol.
type sessionPool struct {
	ctx      context.Context
	mu       sync.Mutex
	sessions map[sessionKey]*sharedSession
}

type sessionKey struct{ task, shell string }

type sharedSession struct {
	session      *session
	server       *sdk.Server
	requestCount int
	idleTimer    *time.Timer
}

// newSessionPool returns a pool whose sessions close after sessionTimeout without a request, or when ctx ends.
func newSessionPool(ctx context.Context) *sessionPool {
	return &sessionPool{ctx: ctx, sessions: map[sessionKey]*sharedSession{}}
}

// acquire returns the session for the options, which does not expire until release is called.
func (p *sessionPool) acquire(o Options) (shared *sharedSession, release func()) {
	key := sessionKey{task: o.Sandbox.Task, shell: o.Shell}
	p.mu.Lock()
	defer p.mu.Unlock()
	shared = p.sessions[key]
	// A timer that cannot be stopped has fired, and is closing its session.
	if shared == nil || shared.requestCount == 0 && !shared.idleTimer.Stop() {
		shared = p.addSession(key, o)
	}
	shared.requestCount++
	return shared, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		shared.requestCount--
		if shared.requestCount == 0 {
			shared.idleTimer.Reset(sessionTimeout)
		}
	}
}

// addSession needs p.mu to be held.
func (p *sessionPool) addSession(key sessionKey, o Options) *sharedSession {
	ctx, expire := context.WithCancel(p.ctx)
	shared := &sharedSession{session: newSession(o), idleTimer: time.AfterFunc(sessionTimeout, expire)}
	shared.idleTimer.Stop()
	shared.server = shared.session.newServer()
	p.sessions[key] = shared
	context.AfterFunc(ctx, func() {
		p.mu.Lock()
		if p.sessions[key] == shared {
			delete(p.sessions, key)
		}
		p.mu.Unlock()
		shared.session.close()
	})
	return shared
}
