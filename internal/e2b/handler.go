// Package e2b serves E2B's API, so that programs written for E2B's SDKs run on Berth. It is an adapter over package manager.
//
// An E2B sandbox is the Berth sandbox whose task is its ID, and a template is an image. This package has the control plane,
// and authenticates and routes the requests for a sandbox's ports: to package envd, to package interpreter, or into the sandbox.
//
// The control plane has no storage of its own: a sandbox's tokens and settings are an annotation of its record. allowOut and
// denyOut become overrides that precede the host's own, and whose exceptions only cancel their own denials. So they are safe
// without a comparison with the profile.
package e2b

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base32"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/berth/berth/internal/e2b/template"
	"github.com/berth/berth/internal/manager"
)

// Options configure a Handler.
type Options struct {
	// Key is the value of E2B_API_KEY.
	Key string
	// Domain is the host, with its port, below which PORT-ID names a sandbox's port.
	Domain string
	// Log receives the progress of the builds of shipped templates, and warnings.
	Log io.Writer
}

// Handler serves the control plane and the ports of its sandboxes. It must be closed.
type Handler struct {
	manager   *manager.Manager
	options   Options
	control   *http.ServeMux
	services  map[int]http.Handler
	templates *template.Catalog
	// locks serializes the control requests that change one sandbox.
	locks manager.AddressLocks
	// uploadSecret signs the URLs to which the files of a build are uploaded.
	uploadSecret string
	// warnings holds the text of each warning that has been logged.
	warnings sync.Map
}

// New returns a handler for the sandboxes of m's profile.
func New(m *manager.Manager, options Options) *Handler {
	h := &Handler{manager: m, options: options, control: http.NewServeMux(), services: newServices(m)}
	h.templates = template.NewCatalog(m, options.Log)
	h.uploadSecret = rand.Text()
	h.registerRoutes()
	return h
}

// Close ends the template builds in progress. Sandboxes keep running.
func (h *Handler) Close() { h.templates.Close() }

// ServeHTTP implements http.Handler.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var err error
	switch {
	case h.IsSandboxRequest(r) || r.URL.Path == filesPath:
		err = h.serveSandbox(w, r)
	case r.Method == http.MethodPut && strings.HasPrefix(r.URL.Path, uploadsPath):
		err = h.receiveUpload(w, r)
	case !isSameSecret(r.Header.Get("X-API-Key"), h.options.Key):
		err = newError(http.StatusUnauthorized, "send the E2B_API_KEY that `berth serve` prints, in the header X-API-Key")
	default:
		h.control.ServeHTTP(w, r)
	}
	if err != nil {
		writeError(w, err)
	}
}

func (h *Handler) warnOnce(text string) {
	if _, wasLogged := h.warnings.LoadOrStore(text, nil); !wasLogged {
		_, _ = fmt.Fprintln(h.options.Log, "berth: "+text)
	}
}

// isSameSecret compares in constant time. An empty secret matches nothing.
func isSameSecret(provided, expected string) bool {
	providedDigest := sha256.Sum256([]byte(provided))
	expectedDigest := sha256.Sum256([]byte(expected))
	return subtle.ConstantTimeCompare(providedDigest[:], expectedDigest[:]) == 1 && expected != ""
}

// computeMAC returns the HMAC of message in lower-case letters and digits.
func computeMAC(key, message string) string {
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(message))
	return strings.ToLower(base32.StdEncoding.WithPadding(base32.NoPadding).EncodeToString(mac.Sum(nil)))
}
