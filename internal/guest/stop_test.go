package guest

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth/berth/internal/wire"
)

func TestPrivateGuestStopsIfNoOwnerConnects(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		go f.watchOwner()
		time.Sleep(wire.OwnerTimeout / 2)
		f.connect(wire.HelloRequest{})
		f.assertStopsWithin(wire.OwnerTimeout/2, wire.OwnerTimeout/2)
	})
}

func TestPrivateGuestStopsWhenItsOwnerDisconnects(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		go f.watchOwner()
		owner := f.connect(wire.HelloRequest{Owner: true})
		time.AfterFunc(time.Second, func() { _ = owner.Close() })
		f.assertStopsWithin(time.Second, time.Second)
	})
}

func TestPrivateGuestStopsOnlyAfterItsOwnerStopsPinging(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		go f.watchOwner()
		owner := f.connect(wire.HelloRequest{Owner: true})
		for range 10 {
			time.Sleep(wire.OwnerTimeout - time.Second)
			if err := owner.Ping(); err != nil {
				t.Fatal(err)
			}
		}
		f.assertStopsWithin(wire.OwnerTimeout, 2*wire.OwnerTimeout)
	})
}
