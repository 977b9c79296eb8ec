package sandbox

import (
	"sync"

	"github.com/berth/berth/internal/hostenv"
	"github.com/berth/berth/internal/wire"
)

// prefetchInherited collects what the guest inherits from the host in the background, for takeInherited.
func (m *Machine) prefetchInherited() {
	settings := m.settings
	capabilities := m.getCapabilities()
	collect := sync.OnceValues(func() (wire.Inherited, []string) { return hostenv.Collect(settings, capabilities) })
	m.collectInherited = collect
	go collect()
}

// takeInherited returns what the guest inherits from the host, and the warnings about it.
func (m *Machine) takeInherited() (wire.Inherited, []string) {
	collect := m.collectInherited
	m.collectInherited = nil
	if collect == nil {
		return hostenv.Collect(m.settings, m.getCapabilities())
	}
	return collect()
}
