package image

import (
	"runtime"
	"testing"
)

func TestPlatformMayHaveTheArchitectureNameOfUname(t *testing.T) {
	for platform, architecture := range map[string]string{
		"linux/x86_64": "amd64", "Linux/X86-64": "amd64", "x86_64": "amd64", "linux/aarch64": "arm64", "linux/arm64/v8": "arm64",
	} {
		if err := CheckPlatform(platform); (err == nil) != (architecture == runtime.GOARCH) {
			t.Errorf("CheckPlatform(%q) gives %v on %s", platform, err, runtime.GOARCH)
		}
	}
}
