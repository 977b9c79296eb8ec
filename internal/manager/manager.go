// Package manager holds what Berth's front ends share: the client pool, the policy
// for remote requests, and the operations and result types that more than one of
// them needs. A front end only decodes a request, calls this package or the
// library, and encodes the result.
//
// A [Manager] is for a server, which holds clients between requests. The functions
// need none, so a CLI process creates none.
//
// An ephemeral sandbox's record names a file that its server locks, and whose name has the client's PID. So a later server finds
// a killed server's sandboxes, and does not purge a newer sandbox of the same task.
package manager

import (
	"fmt"
	"sync"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/sandbox"
	"github.com/berth/berth/internal/wire"
)

// Address identifies a sandbox within a profile.
type Address struct {
	Task string
	// Mount is the mounted or copied project of an existing sandbox that has one. Only a fork can create such a sandbox.
	Mount string
}

// Manager serves one profile's sandboxes and boards to remote callers. It is safe for concurrent use, and must be closed.
type Manager struct {
	home    config.Home
	clients clientPool[*berth.Sandbox]
	// lifecycleLocks serializes the creation and deletion of each address.
	lifecycleLocks AddressLocks
	ephemeral      ephemeralOwner
	isTrusted      bool
	// secretValues maps the Address of a sandbox to its berth.Options.SecretValues.
	secretValues sync.Map
	// sampleSeries maps the Address of each sandbox that is being sampled to its *sampleSeries.
	sampleSeries sync.Map
	taskLogs     taskLogCache

	mu     sync.Mutex
	boards map[string]*kanban.Board
}

// New opens nothing until a call needs it.
func New(home config.Home) *Manager {
	return &Manager{home: home, boards: map[string]*kanban.Board{}}
}

// Close closes the clients and the boards. Persistent sandboxes and their jobs keep running.
func (m *Manager) Close() {
	m.clients.close()
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, board := range m.boards {
		_ = board.Close() // every write has been committed
	}
}

// LoadSettings returns the profile's current settings, which must not be changed.
func (m *Manager) LoadSettings() (*config.Config, error) {
	settings, err := sandbox.LoadSettings(m.home)
	if err != nil {
		// The cause is not wrapped: ErrConfig would report the server's fault as the caller's.
		return nil, fmt.Errorf("the profile's configuration is invalid: %s", err.Error())
	}
	return settings, nil
}

// BuildOptions returns the options that select an address, whatever the server's own directory and task are.
func (m *Manager) BuildOptions(address Address) (berth.Options, error) {
	if address.Task == "" {
		return berth.Options{}, wire.Errorf(wire.Invalid, "task is empty, and must be a sandbox's task id")
	}
	profile, err := m.LoadSettings()
	if err != nil {
		return berth.Options{}, err
	}
	options := berth.Options{
		Home: m.home.Root, Profile: m.home.Profile, Task: address.Task,
		Dir: address.Mount, MountDir: address.Mount != "", NoProject: address.Mount == "", Settings: map[string]string{},
		SecretValues: m.getSecretValues(address),
	}
	if profile.Terminal.MountCwd && !options.MountDir {
		options.Settings[config.KeyMountCwd] = "false"
	}
	return options, nil
}
