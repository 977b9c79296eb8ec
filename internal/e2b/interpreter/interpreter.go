// Package interpreter serves the routes of E2B's code interpreter on Berth's code contexts. Package e2b authenticates each request.
package interpreter

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/e2b/endpoint"
	"github.com/berth/berth/internal/shellword"
	"github.com/berth/berth/internal/wire"
)

const (
	// maxBodyBytes holds the longest code, however JSON escapes it.
	maxBodyBytes = 64 << 20
	// rootUser runs the code, as it does on E2B.
	rootUser = "root"
	// bashLanguage is served by a shell, and has no contexts.
	bashLanguage = "bash"
	// contextShell names the shell whose variables each interpreter starts with.
	contextShell = "e2b-contexts"
)

// berthLanguages maps the names that E2B accepts to Berth's.
var berthLanguages = map[string]string{
	"": "python", "python": "python", "javascript": "node", "js": "node", "typescript": "typescript", "ts": "typescript",
}

// NewHandler returns the handler of the interpreter's port.
func NewHandler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /execute", route(executeCode))
	mux.Handle("GET /contexts", route(listContexts))
	mux.Handle("POST /contexts", route(createContext))
	mux.Handle("POST /contexts/{id}/restart", route(restartContext))
	mux.Handle("DELETE /contexts/{id}", route(deleteContext))
	mux.Handle("GET /health", route(func(s *session, _ *http.Request) error { return s.writeJSON("OK") }))
	return mux
}

// session is one request's view of its sandbox.
type session struct {
	*endpoint.Sandbox
	response http.ResponseWriter
	// user owns the contexts. It is rootUser, or empty in a sandbox that has only one user.
	user     string
	contexts []berth.CodeContext
}

// route is a handler that returns an error if it has written nothing.
type route func(*session, *http.Request) error

func (handle route) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, maxBodyBytes)
	s := &session{Sandbox: endpoint.FromContext(r.Context()), response: w, user: rootUser}
	var err error
	s.contexts, err = s.Client.ListContexts(r.Context(), s.user)
	if errors.Is(err, berth.ErrUnsupported) {
		s.user = ""
		s.contexts, err = s.Client.ListContexts(r.Context(), s.user)
	}
	if err == nil {
		err = handle(s, r)
	}
	if err != nil {
		http.Error(w, err.Error(), getStatusCode(err))
	}
}

// getStatusCode returns the status from which the SDKs make the right error class.
func getStatusCode(err error) int {
	switch {
	case errors.Is(err, berth.ErrNoSandbox), errors.Is(err, berth.ErrConnectionLost), errors.Is(err, berth.ErrClosed),
		errors.Is(err, wire.Stopped):
		return http.StatusBadGateway
	case errors.Is(err, berth.ErrNotFound):
		return http.StatusNotFound
	case errors.Is(err, berth.ErrInvalid), errors.Is(err, berth.ErrUnsupported):
		return http.StatusBadRequest
	case errors.Is(err, berth.ErrTooLarge):
		return http.StatusRequestEntityTooLarge
	}
	return http.StatusInternalServerError
}

func (s *session) writeJSON(value any) error {
	s.response.Header().Set("Content-Type", "application/json")
	return json.NewEncoder(s.response).Encode(value)
}

func decodeBody(r *http.Request, body any) error {
	if err := json.NewDecoder(r.Body).Decode(body); err != nil {
		return fmt.Errorf("%w JSON body: %w", berth.ErrInvalid, err)
	}
	return nil
}

// lookUpLanguage returns Berth's name for one of E2B's languages.
func lookUpLanguage(name string) (string, error) {
	language, isKnown := berthLanguages[strings.ToLower(strings.TrimSpace(name))]
	if !isKnown {
		return "", fmt.Errorf("%w language %.40q: Berth has contexts for python, javascript and typescript, and runs bash without a context",
			berth.ErrUnsupported, name)
	}
	return language, nil
}

// contextInfo is E2B's description of a context.
type contextInfo struct {
	ID       string `json:"id"`
	Language string `json:"language"`
	Cwd      string `json:"cwd"`
}

func newContextInfo(description berth.CodeContext) contextInfo {
	info := contextInfo{ID: description.Name, Language: description.Language, Cwd: description.Cwd}
	if info.Language == "node" {
		info.Language = "javascript"
	}
	return info
}

func (s *session) hasContext(name string) bool {
	return slices.ContainsFunc(s.contexts, func(description berth.CodeContext) bool { return description.Name == name })
}

// getDefaultCwd returns the template's working directory, else the default user's home directory.
func (s *session) getDefaultCwd(ctx context.Context) (string, error) {
	if s.Workdir != "" {
		return s.Workdir, nil
	}
	result, err := s.Client.Exec(ctx, berth.Command{Text: `printf %s "$HOME"`})
	return result.Stdout.Text, err
}

// formatPathExport returns a command that gives a shell the sandbox's PATH.
func (s *session) formatPathExport() string {
	if s.SearchPath == "" {
		return ":"
	}
	return "export PATH=" + shellword.Quote(s.SearchPath)
}

// startContext creates a context that has the sandbox's PATH, and the default working directory unless spec has one.
func (s *session) startContext(ctx context.Context, spec berth.CodeContextSpec) (created berth.CodeContext, err error) {
	spec.User = s.user
	spec.Shell = contextShell
	if spec.Cwd == "" {
		if spec.Cwd, err = s.getDefaultCwd(ctx); err != nil {
			return created, err
		}
	}
	if _, err := s.Client.Exec(ctx, berth.Command{Text: s.formatPathExport(), Shell: spec.Shell, User: spec.User}); err != nil {
		return created, err
	}
	return s.Client.CreateContext(ctx, spec)
}

func isDefaultContext(name string) bool {
	return name == "python" || name == "node" || name == "typescript"
}

// ensureDefaultContext creates the context of the given name if that is a language's, since E2B starts with those.
func (s *session) ensureDefaultContext(ctx context.Context, name string) error {
	if !isDefaultContext(name) || s.hasContext(name) {
		return nil
	}
	_, err := s.startContext(ctx, berth.CodeContextSpec{Name: name, Language: name})
	if errors.Is(err, berth.ErrExists) {
		return nil
	}
	return err
}

// listContexts includes the default contexts that no call has started yet.
func listContexts(s *session, r *http.Request) error {
	var infos []contextInfo
	for _, language := range []string{"python", "node"} {
		if s.hasContext(language) {
			continue
		}
		cwd, err := s.getDefaultCwd(r.Context())
		if err != nil {
			return err
		}
		infos = append(infos, newContextInfo(berth.CodeContext{Name: language, Language: language, Cwd: cwd}))
	}
	for _, description := range s.contexts {
		infos = append(infos, newContextInfo(description))
	}
	return s.writeJSON(infos)
}

func createContext(s *session, r *http.Request) error {
	var body contextInfo
	if err := decodeBody(r, &body); err != nil {
		return err
	}
	language, err := lookUpLanguage(body.Language)
	if err != nil {
		return err
	}
	created, err := s.startContext(r.Context(), berth.CodeContextSpec{Language: language, Cwd: body.Cwd})
	if err != nil {
		return err
	}
	return s.writeJSON(newContextInfo(created))
}

func restartContext(s *session, r *http.Request) error {
	ref := berth.CodeContextRef{Name: r.PathValue("id"), User: s.user}
	if err := s.ensureDefaultContext(r.Context(), ref.Name); err != nil {
		return err
	}
	_, err := s.Client.RestartContext(r.Context(), ref)
	return err
}

func deleteContext(s *session, r *http.Request) error {
	ref := berth.CodeContextRef{Name: r.PathValue("id"), User: s.user}
	if isDefaultContext(ref.Name) && !s.hasContext(ref.Name) {
		return nil
	}
	return s.Client.DeleteContext(r.Context(), ref)
}
