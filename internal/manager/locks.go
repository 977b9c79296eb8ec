package manager

import "sync"

// AddressLocks is a mutex for each address. It stores only those that are locked, and its zero value has none.
type AddressLocks struct{ released sync.Map }

// Lock waits until address is unlocked, and locks it.
func (l *AddressLocks) Lock(address Address) (unlock func()) {
	released := make(chan struct{})
	for {
		holderReleased, isHeld := l.released.LoadOrStore(address, released)
		if !isHeld {
			return func() {
				l.released.Delete(address)
				close(released)
			}
		}
		<-holderReleased.(chan struct{})
	}
}
