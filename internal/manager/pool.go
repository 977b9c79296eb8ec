package manager

import (
	"io"
	"sync"
	"time"

	"github.com/berth/berth"
)

// idleTimeout is how long an unused client stays connected.
const idleTimeout = 2 * time.Minute

// clientPool holds one client for each address between requests. Its zero value is empty.
type clientPool[Client io.Closer] struct {
	mu       sync.Mutex
	entries  map[Address]*poolEntry[Client]
	isClosed bool
}

type poolEntry[Client io.Closer] struct {
	client Client
	// isPinned exempts the client from idleTimeout, because closing it removes a private sandbox.
	isPinned  bool
	userCount int
	idleTimer *time.Timer
}

// acquire returns the client of an address, and calls open if there is none. The client stays open until release is called.
func (p *clientPool[Client]) acquire(address Address, isPinned bool, open func() (Client, error)) (_ Client, release func(), _ error) {
	var none Client
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.entries[address] == nil {
		p.mu.Unlock() // opening must not delay other addresses
		client, err := open()
		p.mu.Lock()
		if err != nil {
			return none, nil, err
		}
		p.insert(address, &poolEntry[Client]{client: client, isPinned: isPinned})
	}
	if p.isClosed {
		return none, nil, berth.ErrClosed
	}
	entry := p.entries[address]
	entry.userCount++
	return entry.client, sync.OnceFunc(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		entry.userCount--
		if p.entries[address] == entry {
			entry.idleTimer.Reset(idleTimeout)
		} else {
			entry.idleTimer.Reset(0)
		}
	}), nil
}

// insert adds entry, or closes its client if the pool was closed or filled while that was opened. p.mu must be held.
func (p *clientPool[Client]) insert(address Address, entry *poolEntry[Client]) {
	if p.isClosed || p.entries[address] != nil {
		go func() { _ = entry.client.Close() }()
		return
	}
	if p.entries == nil {
		p.entries = map[Address]*poolEntry[Client]{}
	}
	entry.idleTimer = time.AfterFunc(idleTimeout, func() { p.closeIfIdle(address, entry) })
	p.entries[address] = entry
}

func (p *clientPool[Client]) closeIfIdle(address Address, entry *poolEntry[Client]) {
	p.mu.Lock()
	isPooled := p.entries[address] == entry
	isIdle := entry.userCount == 0 && (!isPooled || !entry.isPinned)
	if isIdle && isPooled {
		delete(p.entries, address)
	}
	p.mu.Unlock()
	if isIdle {
		_ = entry.client.Close()
	}
}

// isPinned reports whether the pool holds a pinned client for address.
func (p *clientPool[Client]) isPinned(address Address) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.entries[address] != nil && p.entries[address].isPinned
}

// evict removes the client of an address from the pool. It is closed once its users have released it.
func (p *clientPool[Client]) evict(address Address) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if entry := p.entries[address]; entry != nil {
		delete(p.entries, address)
		entry.idleTimer.Reset(0)
	}
}

func (p *clientPool[Client]) close() {
	p.mu.Lock()
	entries := p.entries
	p.entries = nil
	p.isClosed = true
	p.mu.Unlock()
	var closers sync.WaitGroup
	for _, entry := range entries {
		closers.Go(func() { _ = entry.client.Close() })
	}
	closers.Wait()
}
