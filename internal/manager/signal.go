package manager

import (
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/wire"
)

// ParseSignal accepts what kill(1) does: SIGINT, INT, int or 2.
func ParseSignal(text string) (syscall.Signal, error) {
	signal := unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(text), "SIG"))
	if number, err := strconv.Atoi(text); err == nil {
		signal = syscall.Signal(number)
	}
	if unix.SignalName(signal) == "" {
		return 0, wire.Errorf(wire.Invalid, "the signal %.40q is unknown; use a name such as SIGINT", text)
	}
	return signal, nil
}
