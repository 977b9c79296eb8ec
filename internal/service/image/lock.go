package image

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/berth/berth/internal/backoff"
	"github.com/berth/berth/internal/service"
)

const (
	// lockName, in the state root, is held by the container that supervises it.
	lockName = "supervisor.lock"
	// bootedPath says which run of the container has finished booting.
	bootedPath = service.ScanDir + "/.booted"
	// bootTimeout bounds how long a command waits for the boot.
	bootTimeout = time.Minute
)

// heldError means that another container supervises the state root.
type heldError struct{ root, holder string }

func (e *heldError) Error() string {
	return fmt.Sprintf("%s is already supervised by %.200s", e.root, e.holder)
}

// lockRoot makes this container the supervisor of a state root, until the lock is closed or the container ends.
func lockRoot(root string) (*flock.Flock, error) {
	lock, err := tryLock(root, os.O_CREATE)
	if err != nil {
		return nil, err
	}
	host, _ := os.Hostname()
	note := fmt.Sprintf("the container %s, since %s\n", host, time.Now().UTC().Format(time.RFC3339))
	printWarning("name the supervisor", os.WriteFile(lock.Path(), []byte(note), 0o644))
	return lock, nil
}

// hasOtherSupervisor looks at the lock, and makes no file.
func hasOtherSupervisor(root string) bool {
	lock, err := tryLock(root, 0)
	if err == nil {
		_ = lock.Close()
	}
	return errors.As(err, new(*heldError))
}

func tryLock(root string, create int) (*flock.Flock, error) {
	lock := flock.New(filepath.Join(root, lockName), flock.SetFlag(create|os.O_RDONLY|syscall.O_NOFOLLOW), flock.SetPermissions(0o644))
	if held, err := lock.TryLock(); held || err != nil {
		return lock, err
	}
	holder, _ := os.ReadFile(lock.Path())
	if len(holder) == 0 {
		holder = []byte("another container")
	}
	return nil, &heldError{root, strings.TrimSpace(string(holder))}
}

// bootID differs between runs of one container, whose /run may be kept.
func bootID() []byte {
	machine, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	stat, _ := os.ReadFile("/proc/1/stat")
	const startTime = 19 // counted from the field after the name
	if fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]); len(fields) > startTime {
		return append(machine, fields[startTime]...)
	}
	return machine
}

func markBooted() error { return os.WriteFile(bootedPath, bootID(), 0o644) }

func isBooted() bool {
	id, _ := os.ReadFile(bootedPath)
	return bytes.Equal(id, bootID())
}

// waitForBoot holds back a `docker exec` that follows `docker run -d` at once.
// Without it, a new profile could miss its service.
func waitForBoot() {
	first, _ := os.ReadFile("/proc/1/cmdline") // under --init, that has the entrypoint as an argument
	if !bytes.Contains(first, []byte(initName)) {
		return
	}
	polling := backoff.Policy{Initial: 10 * time.Millisecond, Timeout: bootTimeout}
	polling.WaitUntil(context.Background(), func() bool {
		_, err := os.Stat(bootedPath)
		return errors.Is(err, os.ErrPermission) || isBooted()
	})
}
