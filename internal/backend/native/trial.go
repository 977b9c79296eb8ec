package native

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backend/hosted"
	"github.com/berth/berth/internal/wire"
)

// Probe has a guest mount something in namespaces of its own. If this machine
// does not allow that, the error is backend.ErrUnavailable and says what to do.
func Probe(ctx context.Context, host backend.Host) error {
	if err := checkSupported(); err != nil {
		return err
	}
	binary, err := hosted.Guests{Host: host}.GetBinaryPath(ctx)
	if err != nil {
		return err
	}
	entries := []wire.Entry{{Kind: wire.Proc, Target: "/proc"}, {Kind: wire.Device, Source: os.DevNull, Target: os.DevNull}}
	if err = runTrial(ctx, binary, wire.Launch{Jail: &wire.Jail{Entries: entries}}); err == nil || ctx.Err() != nil {
		return err
	}
	if errno := syscall.Errno(0); errors.As(err, &errno) {
		err = errno // the guest's path would only mislead
	}
	return fmt.Errorf("%w: the native backend cannot create its namespaces here (%w): %s", backend.ErrUnavailable, err,
		suggestUsernsFix(readSetting))
}

// runTrial has the guest at binary try request, which has no arguments, and exit.
func runTrial(ctx context.Context, binary string, request wire.Launch) error {
	trial := newGuestProcess(newHostProgramMapping())
	trial.Request = func() wire.Launch { return request }
	return trial.Run(ctx, binary, nil, func(int) error { return nil })
}

func readSetting(path string) string {
	text, _ := os.ReadFile(path)
	return strings.TrimSpace(string(text))
}

// suggestUsernsFix says how to allow user namespaces, given a way to read the kernel's settings.
func suggestUsernsFix(read func(path string) string) string {
	for _, s := range []struct{ name, forbids, allows string }{
		{"user.max_user_namespaces", "0", "15000"},
		{"kernel.unprivileged_userns_clone", "0", "1"},
	} {
		if read("/proc/sys/"+strings.ReplaceAll(s.name, ".", "/")) == s.forbids {
			return fmt.Sprintf("allow user namespaces with `sudo sysctl -w %s=%s`, or use the docker backend", s.name, s.allows)
		}
	}
	switch {
	case !isKernelAtLeast(read(kernelRelease), 5, 12):
		return "it needs Linux 5.12 or later; use the docker backend"
	case read("/proc/sys/kernel/apparmor_restrict_unprivileged_userns") == "1" &&
		!strings.HasSuffix(read("/proc/self/attr/current"), "(enforce)"):
		// A process that a profile already confines, such as a container's, would not get the new one.
		return "allow them for this program with `" + formatAppArmorCommand(findExecutable()) + "`, or use the docker backend"
	case strings.Contains(read("/proc/self/status"), "Seccomp:\t2"):
		return "a seccomp filter, such as a container's, is in force; run Berth outside it, start a Docker container with `--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined`, or use the docker backend"
	}
	return "allow this user to make user namespaces and to mount /proc in them, or use the docker backend"
}

const kernelRelease = "/proc/sys/kernel/osrelease"

func isKernelAtLeast(release string, major, minor int) bool {
	var a, b int
	_, _ = fmt.Sscanf(release, "%d.%d", &a, &b)
	return a > major || a == major && b >= minor
}
