package filelock

import (
	"context"
	"errors"
	"path/filepath"
	"testing"
	"time"
)

func TestLockExcludesOthersUntilUnlocked(t *testing.T) {
	for name, lock := range map[string]func(context.Context, string) (func(), error){"file": Lock, "directory": LockDir} {
		path := filepath.Join(t.TempDir(), name)
		requireLocked := func(expected bool) {
			t.Helper()
			if actual, err := IsLocked(path); actual != expected || err != nil {
				t.Fatalf("IsLocked of the %s is %t, %v; expected %t", name, actual, err, expected)
			}
		}
		requireLocked(false)
		unlock, err := lock(context.Background(), path)
		if err != nil {
			t.Fatal(err)
		}
		requireLocked(true)
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		_, err = lock(ctx, path)
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a second lock of the %s gave %v, expected a timeout", name, err)
		}
		unlock()
		requireLocked(false)
	}
}
