package dashboard

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/berth/berth/internal/fstree"
)

// revokedDirName is the directory, in the state root, with an empty file for each session that was signed out.
// A signed session would otherwise be valid again after a restart.
const revokedDirName = "dashboard-revoked"

// activeRequest is a request in progress, such as a stream or a terminal.
type activeRequest struct {
	token  string
	cancel context.CancelFunc
}

// takeToken returns the request's credential, and removes it from the query.
func takeToken(r *http.Request) string {
	_, subprotocol, _ := strings.Cut(r.Header.Get("Sec-WebSocket-Protocol"), ",")
	return strings.TrimSpace(cmp.Or(takeParameter(r, "token"), strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), subprotocol))
}

// requireAuthentication passes on the requests that have a token or a session. A sign-out cancels their contexts.
func (g *authenticator) requireAuthentication(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		request := &activeRequest{token: takeToken(r), cancel: cancel}
		if !g.addRequest(request) {
			w.Header().Set("WWW-Authenticate", "Bearer")
			writeError(w, http.StatusUnauthorized, "unauthorized", "sign in first")
			return
		}
		defer g.removeRequest(request)
		next.ServeHTTP(w, r.WithContext(ctx))
	})
}

// addRequest registers request if its token is valid. One lock covers both steps, so that no request escapes a sign-out.
func (g *authenticator) addRequest(request *activeRequest) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	isValid := g.allowsAnonymous || g.isPrintedToken(request.token) || g.findSessionID(request.token) != ""
	if isValid {
		g.requests[request] = struct{}{}
	}
	return isValid
}

func (g *authenticator) removeRequest(request *activeRequest) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.requests, request)
}

// isPrintedToken needs g.mu to be held.
func (g *authenticator) isPrintedToken(token string) bool {
	return g.token != "" && hmac.Equal([]byte(token), []byte(g.token))
}

// findSessionID returns "" unless token is a session that has neither expired nor been revoked.
func (g *authenticator) findSessionID(token string) string {
	id, isSigned := g.verifyToken("session", token)
	if !isSigned {
		return ""
	}
	if _, err := os.Lstat(filepath.Join(g.revokedDir, id)); !errors.Is(err, fs.ErrNotExist) { //nolint:gosec // id is signed
		return ""
	}
	return id
}

// signOut revokes the request's token, and ends the requests that use it. A token that is already invalid is no error.
func (g *authenticator) signOut(w http.ResponseWriter, r *http.Request) {
	token := takeToken(r)
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.isPrintedToken(token) {
		g.token = rand.Text()
		g.announceToken(g.token)
	} else if id := g.findSessionID(token); id == "" {
		w.WriteHeader(http.StatusNoContent)
		return
	} else if err := g.revokeSession(id); err != nil {
		writeError(w, http.StatusInternalServerError, "failed", "the session is still valid: "+err.Error())
		return
	}
	for request := range g.requests {
		if request.token == token {
			request.cancel()
		}
	}
	g.log.Info("signed out", "from", r.RemoteAddr)
	w.WriteHeader(http.StatusNoContent)
}

// revokeSession records id, and deletes the records of sessions that have expired.
func (g *authenticator) revokeSession(id string) error {
	if err := os.MkdirAll(g.revokedDir, 0o700); err != nil {
		return fmt.Errorf("record the sign-out: %w", err)
	}
	fstree.RemoveOldEntries(g.revokedDir, sessionLifetime)
	if err := os.WriteFile(filepath.Join(g.revokedDir, id), nil, 0o600); err != nil { //nolint:gosec // id is signed
		return fmt.Errorf("record the sign-out: %w", err)
	}
	return nil
}

// PrintURL writes the dashboard's URL to output, and again whenever a sign-out has replaced its token. Call it before Serve.
func (d *Dashboard) PrintURL(output io.Writer) {
	firstToken := d.authenticator.token
	d.authenticator.announceToken = func(token string) {
		_, _ = fmt.Fprintln(output, strings.Replace(d.URL, firstToken, token, 1)) // the dashboard outlives a closed stdout
	}
	d.authenticator.announceToken(firstToken)
}
