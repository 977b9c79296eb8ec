// Package code serves code contexts: named Python and Node interpreters whose variables persist between calls.
//
// Each interpreter runs a kernel, a small program in kernel/. It reads a line of JSON for each request from
// descriptor 3, and writes its replies to descriptor 4. Its stdout and stderr are pipes that the guest reads,
// so they include the output of subprocesses and native code, and nothing is marked in them.
//
// The guest drains both pipes before it returns a reply. Each call has its own process scope, so an interrupt does not affect the
// processes of earlier calls. Only a context's definition is stored, with a flag from which the next interpreter reports lost
// variables.
//
// The Node kernel rewrites each cell with Node's bundled parser, which requires --expose-internals. V8's own REPL mode cannot
// redeclare a let as a const, has no static import, and cannot be interrupted after an await.
package code

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/berth/berth/internal/guest/shell"
	"github.com/berth/berth/internal/wire"
)

const (
	maxContexts   = 64
	maxNameLength = 64
)

// Config holds a Manager's dependencies.
type Config struct {
	Shells *shell.Manager
	// Dir holds the definitions of the contexts.
	Dir string
	// WatchRefusals returns a function that lists the connections which the proxy has refused meanwhile.
	WatchRefusals func() func() []string
}

// Manager holds the contexts of one user.
type Manager struct {
	Config

	mu sync.Mutex
	// contexts is nil until the stored definitions have been loaded.
	contexts map[string]*codeContext
}

// Register adds the methods of code contexts to handlers.
func Register(handlers wire.Handlers, config Config) {
	m := &Manager{Config: config}
	wire.RunCode.Handle(handlers, m.runCode)
	wire.CreateContext.Handle(handlers, m.createContext)
	wire.ListContexts.Handle(handlers, m.listContexts)
	wire.RestartContext.Handle(handlers, m.restartContext)
	wire.InterruptContext.Handle(handlers, m.interruptContext)
	wire.DeleteContext.Handle(handlers, m.deleteContext)
}

// ensureLoaded needs m.mu to be held.
func (m *Manager) ensureLoaded() {
	if m.contexts != nil {
		return
	}
	m.contexts = map[string]*codeContext{}
	for _, stored := range m.loadDefinitions() {
		m.contexts[stored.Name] = m.newContext(stored)
	}
}

func newNotFoundError(name string) error {
	return wire.Errorf(wire.NotFound, "there is no code context %.80q; running code in it with a language creates it", name)
}

func (m *Manager) findContext(name string) (*codeContext, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.ensureLoaded()
	if found := m.contexts[name]; found != nil {
		return found, nil
	}
	return nil, newNotFoundError(name)
}

// findOrAddContext returns the context that spec names, which it adds without an interpreter if there is none.
func (m *Manager) findOrAddContext(spec wire.CodeContextSpec) (c *codeContext, isNew bool, err error) {
	if _, err := lookUpLanguage(spec.Language); err != nil {
		return nil, false, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.ensureLoaded()
	if found := m.contexts[spec.Name]; found != nil {
		return found, false, nil
	}
	if err := validateSpec(spec); err != nil {
		return nil, false, err
	}
	if len(m.contexts) >= maxContexts {
		return nil, false, wire.Errorf(wire.TooLarge, "a user has at most %d code contexts; delete one with `berth code rm`", maxContexts)
	}
	c = m.newContext(definition{Format: definitionFormat, CodeContextSpec: spec, Created: time.Now().UTC()})
	c.isProvisional = true
	m.contexts[spec.Name] = c
	return c, true, nil
}

func validateSpec(spec wire.CodeContextSpec) error {
	isInvalidRune := func(c rune) bool {
		isAlphanumeric := c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' || c >= '0' && c <= '9'
		return !isAlphanumeric && !strings.ContainsRune("._-", c)
	}
	if len(spec.Name) > maxNameLength || strings.ContainsFunc(spec.Name, isInvalidRune) || strings.HasPrefix(spec.Name, ".") {
		return wire.Errorf(wire.Invalid, "context name %.80q must have at most %d letters, digits, dots, hyphens and underscores, "+
			"and must not start with a dot", spec.Name, maxNameLength)
	}
	if _, err := lookUpLanguage(spec.Name); err == nil && spec.Name != spec.Language {
		return wire.Errorf(wire.Invalid, "context name %q is reserved for the default context of that language", spec.Name)
	}
	return nil
}

// unregisterContext removes a context that has been marked as deleted.
func (m *Manager) unregisterContext(c *codeContext) {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.contexts, func(_ string, other *codeContext) bool { return other == c })
}

func (m *Manager) createContext(ctx context.Context, spec wire.CodeContextSpec, _ *wire.Stream) (wire.CodeContext, error) {
	spec.Language = cmp.Or(spec.Language, defaultLanguage)
	if spec.Name == "" {
		spec.Name = spec.Language + "-" + strings.ToLower(rand.Text()[:10])
	}
	c, isNew, err := m.findOrAddContext(spec)
	if err != nil {
		return wire.CodeContext{}, err
	}
	if !isNew {
		return wire.CodeContext{}, wire.Errorf(wire.Conflict, "the code context %q already exists", spec.Name)
	}
	return c.start(ctx)
}

func (m *Manager) listContexts(context.Context, wire.None, *wire.Stream) ([]wire.CodeContext, error) {
	m.mu.Lock()
	m.ensureLoaded()
	contexts := slices.Collect(maps.Values(m.contexts))
	m.mu.Unlock()
	var descriptions []wire.CodeContext
	for _, c := range contexts {
		descriptions = append(descriptions, c.describe())
	}
	slices.SortFunc(descriptions, func(a, b wire.CodeContext) int { return a.Created.Compare(b.Created) })
	return descriptions, nil
}

func (m *Manager) restartContext(ctx context.Context, ref wire.CodeContextRef, _ *wire.Stream) (wire.CodeContext, error) {
	c, err := m.findContext(ref.Name)
	if _, languageErr := lookUpLanguage(ref.Name); err != nil && languageErr == nil {
		c, _, err = m.findOrAddContext(wire.CodeContextSpec{Name: ref.Name, Language: ref.Name})
	}
	if err != nil {
		return wire.CodeContext{}, err
	}
	c.discardState()
	return c.start(ctx)
}

func (m *Manager) interruptContext(_ context.Context, ref wire.CodeContextRef, _ *wire.Stream) (wire.None, error) {
	c, err := m.findContext(ref.Name)
	if err == nil {
		c.interrupt()
	}
	return wire.None{}, err
}

func (m *Manager) deleteContext(_ context.Context, ref wire.CodeContextRef, _ *wire.Stream) (wire.None, error) {
	c, err := m.findContext(ref.Name)
	if err != nil {
		return wire.None{}, err
	}
	return wire.None{}, c.delete()
}
