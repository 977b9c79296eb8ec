package store

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"github.com/gofrs/flock"
)

// ClaimShell returns the name of a shell that no other client has claimed: "default"
// if that is free, else "client-2" and so on. The claim lasts until release is called
// or the process ends, across restarts of the sandbox. It is advisory.
func (id Identity) ClaimShell() (name string, release func(), err error) {
	dir := filepath.Join(id.Home.CacheDir(), "claims")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", nil, fmt.Errorf("claim a shell: %w", err)
	}
	for number := 1; ; {
		name = "default"
		if number > 1 {
			name = "client-" + strconv.Itoa(number)
		}
		lock := flock.New(filepath.Join(dir, id.FormatName("")+"."+name))
		isLocked, err := lock.TryLock()
		switch {
		case err != nil:
			return "", nil, fmt.Errorf("claim the shell %s: %w", name, err)
		case !isLocked:
			number++
		case isStillNamed(lock):
			return name, sync.OnceFunc(func() {
				_ = os.Remove(lock.Path())
				_ = lock.Close()
			}), nil
		default: // its last holder deleted the file
			_ = lock.Close()
		}
	}
}
