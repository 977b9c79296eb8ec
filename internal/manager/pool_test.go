package manager

import (
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth/berth"
)

func assertEqual[T comparable](t *testing.T, actual, expected T) {
	t.Helper()
	if actual != expected {
		t.Errorf("got %+v, expected %+v", actual, expected)
	}
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type fakeClient struct{ isClosed atomic.Bool }

func (c *fakeClient) Close() error {
	c.isClosed.Store(true)
	return nil
}

func acquireFake(t *testing.T, pool *clientPool[*fakeClient], task string, isPinned bool) (client *fakeClient, release func()) {
	t.Helper()
	client, release, err := pool.acquire(Address{Task: task}, isPinned, func() (*fakeClient, error) { return new(fakeClient), nil })
	requireNoError(t, err)
	return client, release
}

// advanceClock advances the time of a synctest bubble, and waits for the timers that fire.
func advanceClock(duration time.Duration) {
	time.Sleep(duration)
	synctest.Wait()
}

func TestPoolClosesOnlyIdleClients(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var pool clientPool[*fakeClient]
		client, releaseFirst := acquireFake(t, &pool, "a", false)
		shared, releaseSecond := acquireFake(t, &pool, "a", false)
		assertEqual(t, shared, client)
		releaseFirst()
		releaseFirst()
		advanceClock(2 * idleTimeout)
		assertEqual(t, client.isClosed.Load(), false)

		releaseSecond()
		advanceClock(idleTimeout - time.Second)
		assertEqual(t, client.isClosed.Load(), false)
		advanceClock(time.Second)
		assertEqual(t, client.isClosed.Load(), true)
		reopened, _ := acquireFake(t, &pool, "a", false)
		assertEqual(t, reopened.isClosed.Load(), false)
	})
}

func TestPoolKeepsAPinnedClientUntilItIsEvicted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var pool clientPool[*fakeClient]
		client, release := acquireFake(t, &pool, "a", true)
		release()
		advanceClock(2 * idleTimeout)
		assertEqual(t, client.isClosed.Load(), false)
		pool.evict(Address{Task: "a"})
		advanceClock(time.Nanosecond)
		assertEqual(t, client.isClosed.Load(), true)
	})
}

func TestPoolClosesAnEvictedClientAfterItsRelease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var pool clientPool[*fakeClient]
		client, release := acquireFake(t, &pool, "a", false)
		pool.evict(Address{Task: "a"})
		advanceClock(time.Second)
		assertEqual(t, client.isClosed.Load(), false)
		replacement, _ := acquireFake(t, &pool, "a", false)
		release()
		advanceClock(time.Nanosecond)
		assertEqual(t, client.isClosed.Load(), true)
		assertEqual(t, replacement.isClosed.Load(), false)
	})
}

func TestPoolClosesTheClientThatLosesARace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var pool clientPool[*fakeClient]
		var first *fakeClient
		second := new(fakeClient)
		client, _, err := pool.acquire(Address{Task: "a"}, false, func() (*fakeClient, error) {
			first, _ = acquireFake(t, &pool, "a", false)
			return second, nil
		})
		requireNoError(t, err)
		synctest.Wait()
		assertEqual(t, client, first)
		assertEqual(t, second.isClosed.Load(), true)
	})
}

func TestClosedPoolLeaksNoClient(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var pool clientPool[*fakeClient]
		pinned, _ := acquireFake(t, &pool, "a", true)
		pool.close()
		late := new(fakeClient)
		_, _, err := pool.acquire(Address{Task: "a"}, false, func() (*fakeClient, error) { return late, nil })
		synctest.Wait()
		assertEqual(t, errors.Is(err, berth.ErrClosed), true)
		assertEqual(t, pinned.isClosed.Load() && late.isClosed.Load(), true)
	})
}

func TestAddressLocksBlockOnlyTheSameAddress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var locks AddressLocks
		unlock := locks.Lock(Address{Task: "a"})
		locks.Lock(Address{Task: "b"})()
		var isAcquired atomic.Bool
		go func() {
			defer locks.Lock(Address{Task: "a"})()
			isAcquired.Store(true)
		}()
		synctest.Wait()
		assertEqual(t, isAcquired.Load(), false)
		unlock()
		synctest.Wait()
		assertEqual(t, isAcquired.Load(), true)
	})
}
