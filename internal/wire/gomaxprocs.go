package wire

import (
	"os"
	"slices"
	"strings"
)

// gomaxprocsMarker is set if GOMAXPROCS is the guest's own, which commands must not inherit.
const gomaxprocsMarker = "BERTH_GUEST_SETS_GOMAXPROCS"

// AddGuestGOMAXPROCS returns env, the environment of a new guest, with GOMAXPROCS=1 unless it has that variable.
// A guest that lowers the value only after it has started keeps 340 KiB more: the runtime moves each span that
// the other processor has cached to a list, whose first block takes a page for each size class.
func AddGuestGOMAXPROCS(env []string) []string {
	if slices.ContainsFunc(env, func(pair string) bool { return strings.HasPrefix(pair, "GOMAXPROCS=") }) {
		return env
	}
	return slices.Concat(env, []string{"GOMAXPROCS=1", gomaxprocsMarker + "=1"})
}

// UnsetGuestGOMAXPROCS removes from this process's environment what AddGuestGOMAXPROCS has added.
func UnsetGuestGOMAXPROCS() {
	if os.Getenv(gomaxprocsMarker) != "" {
		_ = os.Unsetenv("GOMAXPROCS") // which cannot fail
		_ = os.Unsetenv(gomaxprocsMarker)
	}
}
