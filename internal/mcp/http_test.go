package mcp

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
)

func TestSharedSessionsExpireOnlyWhenIdle(t *testing.T) {
	o := Options{Sandbox: berth.Options{Home: t.TempDir(), Task: "a", Backend: "local"}}
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		pool := newSessionPool(ctx)
		first, release := pool.acquire(o)
		synctest.Sleep(2 * sessionTimeout)
		release()
		synctest.Sleep(sessionTimeout - 1)
		second, release := pool.acquire(o)
		release()
		testbed.Equal(t, second, first)
		testbed.Must(t, first.session.lifetime.Err())

		synctest.Sleep(sessionTimeout)
		testbed.Equal(t, first.session.lifetime.Err(), context.Canceled)
		testbed.Equal(t, len(pool.sessions), 0)

		third, release := pool.acquire(o)
		defer release()
		testbed.Must(t, third.session.lifetime.Err())
		cancel()
		synctest.Wait()
		testbed.Equal(t, third.session.lifetime.Err(), context.Canceled)
	})
}
