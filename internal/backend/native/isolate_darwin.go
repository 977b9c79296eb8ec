package native

import (
	"fmt"
	"os"
	"syscall"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backend/hosted"
	"github.com/berth/berth/internal/idmap"
)

func checkSupported() error {
	return fmt.Errorf("%w: the native backend needs Linux; use the docker backend", backend.ErrUnavailable)
}

func newGuestProcess(idmap.Mapping) (none hosted.Process) { return none }

func resizeSharedTmpfs(*os.Process, string) error { return checkSupported() }

func configureStartCgroup(*syscall.SysProcAttr, string) (release func(), err error) {
	return nil, checkSupported()
}
