package native

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
)

// packagedExecutable is where the .deb installs Berth. Its profile is deploy/deb/apparmor-profile.
const packagedExecutable = "/usr/bin/berth"

// findExecutable returns the path of this program, which creates the namespaces and may be any that imports Berth.
func findExecutable() string {
	path, err := os.Executable()
	if err != nil {
		return packagedExecutable
	}
	return path
}

// formatAppArmorName returns the name of an executable's profile and of its file, which differs for each path.
func formatAppArmorName(executable string) string {
	if executable == packagedExecutable {
		return "berth"
	}
	return fmt.Sprintf("berth-%.4x", sha256.Sum256([]byte(executable)))
}

// formatAppArmorProfile returns, on one line, a profile that confines nothing and allows user namespaces.
// The guest inherits it.
func formatAppArmorProfile(executable string) string {
	return fmt.Sprintf(`abi <abi/4.0>, profile %s "%s" flags=(unconfined) { userns, }`,
		formatAppArmorName(executable), escapeAppArmorPath(executable))
}

// formatAppArmorCommand returns a shell command that loads an executable's profile, at once and at every boot.
func formatAppArmorCommand(executable string) string {
	file := "/etc/apparmor.d/" + formatAppArmorName(executable)
	return fmt.Sprintf(`printf '%%s\n' '%s' | sudo tee %s && sudo apparmor_parser --replace %[2]s`, formatAppArmorProfile(executable), file)
}

// escapeAppArmorPath writes in hexadecimal each byte that a pattern, a string or the shell might interpret.
func escapeAppArmorPath(path string) string {
	const literalBytes = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-"
	var escaped []byte
	for _, b := range []byte(path) {
		if strings.IndexByte(literalBytes, b) >= 0 {
			escaped = append(escaped, b)
		} else {
			escaped = fmt.Appendf(escaped, `\x%02x`, b)
		}
	}
	return string(escaped)
}
