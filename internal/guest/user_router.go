package guest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/berth/berth/internal/backoff"
	"github.com/berth/berth/internal/wire"
)

const (
	// maxUserGuests bounds the other users that run at once.
	maxUserGuests = 16
	// userRestartDelay is the time after which a user guest that has services is started again.
	userRestartDelay = time.Second
)

// handler answers one method.
type handler = func(stream *wire.Stream, request []byte) (any, error)

// userRegistry holds the guests of the users other than the sandbox's own.
type userRegistry struct {
	// template is set during Boot, and is nil if the sandbox has one user.
	template *userTemplate
	// startMu is held while a guest starts, and while variables are sent to the guests.
	startMu sync.Mutex
	// variables are the configured ones as privileged peers have sent them. A command's own Hello must not reach root's shell.
	variables []wire.Variable
	// fixedVariables select the host's certificate authorities, time zone and proxy.
	fixedVariables []wire.Variable

	mu sync.Mutex
	// guests are by the name of their directories.
	guests map[string]*userGuest
}

func (r *userRegistry) listGuests() []*userGuest {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Values(r.guests))
}

func (r *userRegistry) findGuest(user account) *userGuest {
	r.mu.Lock()
	defer r.mu.Unlock()
	if guest := r.guests[user.formatDirName()]; guest != nil && guest.conn.Err() == nil {
		return guest
	}
	return nil
}

// updateVariables gives the user guests, present and future, the variables of a privileged peer's handshake.
func (r *userRegistry) updateVariables(ctx context.Context, variables []wire.Variable) {
	r.startMu.Lock()
	defer r.startMu.Unlock()
	merged := slices.Clone(variables)
	for index, variable := range merged {
		knownIndex := slices.IndexFunc(r.variables, func(known wire.Variable) bool { return known.Name == variable.Name })
		if variable.Absent && knownIndex >= 0 {
			merged[index] = r.variables[knownIndex]
		}
	}
	isUnchanged := slices.EqualFunc(merged, r.variables, func(a, b wire.Variable) bool {
		return a.Name == b.Name && string(a.Value) == string(b.Value) && a.Absent == b.Absent && a.Masked == b.Masked
	})
	r.variables = merged
	if !isUnchanged {
		r.sendVariables(ctx)
	}
}

// sendVariables needs r.startMu to be held.
func (r *userRegistry) sendVariables(ctx context.Context) {
	for _, guest := range r.listGuests() {
		if _, err := callUserGuest(ctx, guest, wire.Hello, wire.HelloRequest{Env: r.listVariables()}); err != nil {
			_ = guest.conn.Close() // it must not run a command with a secret that it cannot mask
		}
	}
}

// listVariables needs r.startMu to be held.
func (r *userRegistry) listVariables() []wire.Variable {
	fixed := slices.DeleteFunc(slices.Clone(r.fixedVariables), func(fixed wire.Variable) bool {
		return slices.ContainsFunc(r.variables, func(variable wire.Variable) bool { return variable.Name == fixed.Name && !variable.Absent })
	})
	return append(fixed, r.variables...)
}

func (r *userRegistry) setFixedVariables(pairs []string) {
	r.startMu.Lock()
	defer r.startMu.Unlock()
	r.fixedVariables = nil
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		r.fixedVariables = append(r.fixedVariables, wire.Variable{Name: name, Value: []byte(value)})
	}
}

// callUserGuest makes a call of the parent's own, which a caller's cancellation must not interrupt.
func callUserGuest[Request, Result any](
	ctx context.Context, guest *userGuest, method wire.Method[Request, Result], request Request,
) (Result, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), userBootTimeout)
	defer cancel()
	return method.Call(ctx, guest.conn, request)
}

// stopGuests lets each user guest end its processes and record its jobs.
func (r *userRegistry) stopGuests() {
	guests := r.listGuests()
	for _, guest := range guests {
		_ = guest.conn.Close()
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*stopGracePeriod)
	defer cancel()
	for _, guest := range guests {
		select {
		case <-guest.process.Done():
		case <-ctx.Done():
		}
	}
}

// ensureUserGuest returns the guest of user, which it starts if necessary.
func (s *server) ensureUserGuest(user account) (*userGuest, error) {
	registry := &s.users
	if guest := registry.findGuest(user); guest != nil {
		return guest, nil
	}
	registry.startMu.Lock()
	defer registry.startMu.Unlock()
	if guest := registry.findGuest(user); guest != nil {
		return guest, nil
	}
	if len(registry.listGuests()) >= maxUserGuests {
		return nil, wire.Errorf(wire.TooLarge, "at most %d other users run in a sandbox at once; `berth stop` ends them", maxUserGuests)
	}
	guest, err := s.startUserGuest(registry.template, user, registry.listVariables())
	if err != nil {
		return nil, fmt.Errorf("cannot run as user %s: %w", user.formatLabel(), err)
	}
	registry.mu.Lock()
	defer registry.mu.Unlock()
	if registry.guests == nil {
		registry.guests = map[string]*userGuest{}
	}
	registry.guests[user.formatDirName()] = guest
	go s.watchUserGuest(user, guest)
	return guest, nil
}

// watchUserGuest unregisters a guest that has exited, and starts its services again.
func (s *server) watchUserGuest(user account, guest *userGuest) {
	<-guest.process.Done()
	_ = guest.conn.Close()
	s.users.mu.Lock()
	maps.DeleteFunc(s.users.guests, func(_ string, other *userGuest) bool { return other == guest })
	s.users.mu.Unlock()
	if backoff.Sleep(s.ctx, userRestartDelay) == nil && user.hasFiles(serviceDirName) {
		s.startUserServices(user)
	}
}

// startUserServices starts the guest of user, and retries until that succeeds or the sandbox stops.
func (s *server) startUserServices(user account) {
	backoff.Policy{Initial: userRestartDelay, Max: time.Minute}.WaitUntil(s.ctx, func() bool {
		s.usage.waitUntilReleased(s.ctx)
		if s.ctx.Err() != nil {
			return true
		}
		_, err := s.ensureUserGuest(user)
		return err == nil
	})
}

// hasFiles reports whether the named directory in the state of another user has entries.
func (a account) hasFiles(name string) (hasFiles bool) {
	_ = withCapabilities(func() error {
		dir, err := os.Open(filepath.Join(wire.UsersDir, a.formatDirName(), userStateName, name))
		if err != nil {
			return err
		}
		names, _ := dir.Readdirnames(1)
		hasFiles = len(names) > 0
		return dir.Close()
	})
	return hasFiles
}

// listUsersWithFiles returns the other users for which hasFiles(name) is true.
func (s *server) listUsersWithFiles(name string) (users []account) {
	if s.users.template == nil {
		return nil
	}
	entries, _ := os.ReadDir(wire.UsersDir) // most sandboxes have no such directory
	for _, entry := range entries {
		if user, err := lookUpAccount(strings.Replace(entry.Name(), "-", ":", 1)); err == nil && user.hasFiles(name) {
			users = append(users, user)
		}
	}
	return users
}

// selectUserGuest returns the guest of the user that a call names, or nil for the sandbox's own user.
func (s *server) selectUserGuest(stream *wire.Stream) (*userGuest, error) {
	spec := stream.User()
	if spec == "" {
		return nil, nil
	}
	var user account
	err := s.gate.Do(s.ctx, func() (err error) {
		user, err = lookUpAccount(spec)
		return err
	})
	switch {
	case err == nil && user.uid == os.Geteuid() && (user.gid == os.Getegid() || !strings.Contains(spec, ":")):
		return nil, nil
	case s.users.template == nil:
		return nil, wire.Errorf(wire.Unsupported, "commands run only as uid %d, and not as user %s; other users need native with an image, "+
			"or docker without docker_run_as_host_user", os.Geteuid(), spec)
	case !hasPrivilegedPeer(stream.Conn()):
		return nil, wire.Errorf(wire.Denied, "only the host may make a call as user %s", spec)
	case err != nil:
		return nil, wire.Errorf(wire.Invalid, "%v", err)
	}
	return s.ensureUserGuest(user)
}

// routeByUser makes each of handlers forward a call that names another user to that user's guest.
func (s *server) routeByUser(handlers wire.Handlers) {
	for method, local := range handlers {
		handlers[method] = func(stream *wire.Stream, request []byte) (any, error) {
			guest, err := s.selectUserGuest(stream)
			switch {
			case err != nil:
				return nil, err
			case guest == nil:
				return local(stream, request)
			case method == string(wire.Exec) || method == string(wire.RunCode):
				return s.forwardWithRefusals(guest, stream, method, request)
			}
			return guest.forwardCall(stream, method, request)
		}
	}
}

func (g *userGuest) forwardCall(stream *wire.Stream, method string, request []byte) (json.RawMessage, error) {
	result, err := stream.Forward(g.conn, method, request)
	if errors.Is(err, wire.ErrClosed) {
		return nil, wire.Errorf(wire.Stopped, "the guest of the call's user exited; the next call starts it again")
	}
	return result, err
}

// forwardWithRefusals adds the proxy's refusals, which only this guest sees, to the notices of another user's command or code.
func (s *server) forwardWithRefusals(guest *userGuest, stream *wire.Stream, method string, request []byte) (any, error) {
	listRefusals := s.proxy.WatchRefusals()
	encoded, err := guest.forwardCall(stream, method, request)
	if err != nil {
		return nil, err
	}
	refusals := listRefusals()
	if len(refusals) == 0 {
		return encoded, nil
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(encoded, &fields); err != nil {
		return nil, err
	}
	var notices []string
	_ = json.Unmarshal(fields["notices"], &notices) // the field may be absent
	fields["notices"], err = json.Marshal(append(notices, refusals...))
	return fields, err
}
