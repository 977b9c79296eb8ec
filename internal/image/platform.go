package image

import (
	"runtime"
	"slices"
	"strings"

	"github.com/berth/berth/internal/wire"
)

// HostPlatform is the only platform whose images this machine runs and builds.
const HostPlatform = "linux/" + runtime.GOARCH

// CheckPlatform rejects a value of --platform that does not select this machine. As in Docker, it may have uname's architecture name.
func CheckPlatform(platform string) error {
	normalized := strings.NewReplacer("x86_64", "amd64", "x86-64", "amd64", "aarch64", "arm64").Replace(strings.ToLower(platform))
	if slices.Contains([]string{"", "linux", runtime.GOARCH, HostPlatform, HostPlatform + "/v1", HostPlatform + "/v8"}, normalized) {
		return nil
	}
	return wire.Errorf(wire.Unsupported, "--platform=%.200s is not supported: Berth runs and builds images only for this machine's %s",
		platform, HostPlatform)
}
