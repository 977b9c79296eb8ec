package inherit

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/internal/shellword"
	"github.com/berth/berth/internal/wire"
)

// The files that Berth adds to an image, since `su -` and sudo clear the environment.
const (
	// LoginProfilePath is the script that restores the variables of the certificates and of git in a login shell.
	LoginProfilePath = "/etc/profile.d/berth.sh"
	// SudoersPath has sudo keep those variables, and the proxy's.
	SudoersPath = "/etc/sudoers.d/berth"
	// SudoersMode is the mode that `visudo --check` requires.
	SudoersMode = 0o440
)

// loginProfileFormat sets each variable that has no value. It runs no file in the scratch directory, which the sandbox's user can write.
// Its arguments are the directories that may have the certificate authorities, the names of their two files, and three parts of commands.
// The key store exists only while the sandbox has secrets.
const loginProfileFormat = `for berth_dir in %[1]s; do
	[ ! -r "$berth_dir/%[2]s" ] || export%[4]s
	[ -r "$berth_dir/%[3]s" ] || continue
	export JAVA_TOOL_OPTIONS="${JAVA_TOOL_OPTIONS:-%[5]s$berth_dir/%[3]s}"
%[6]sdone
unset berth_dir
`

// FormatLoginProfile returns the content of LoginProfilePath, for a guest that has the scratch directory scratchDir.
// gitParameters is wire.Trust's.
func FormatLoginProfile(scratchDir, gitParameters string) string {
	var assignments strings.Builder
	for _, name := range BundleVariables {
		if name != RequestsBundleVariable {
			fmt.Fprintf(&assignments, ` %s="${%[1]s:-$berth_dir/%s}"`, name, bundleName)
		}
	}
	var gitLine string
	if gitParameters != "" {
		gitLine = "\t" + `[ -n "${GIT_CONFIG_PARAMETERS:-}" ] || export GIT_CONFIG_PARAMETERS=` + shellword.Quote(gitParameters) + "\n"
	}
	newestFirst := filepath.Join(scratchDir, UpdateDir) + " " + scratchDir
	return fmt.Sprintf(loginProfileFormat, newestFirst, bundleName, keyStoreName, assignments.String(), trustStoreOption, gitLine)
}

// FormatSudoers returns the content of SudoersPath.
func FormatSudoers() string {
	gitVariables := []string{"GIT_CONFIG_PARAMETERS", "GIT_CONFIG_SYSTEM"}
	names := slices.Concat(BundleVariables, gitVariables, []string{"APT_CONFIG", "SYSTEM_WGETRC", "JAVA_TOOL_OPTIONS"})
	for _, pair := range wire.ProxyEnv() {
		name, _, _ := strings.Cut(pair, "=")
		names = append(names, name)
	}
	return `Defaults env_keep += "` + strings.Join(names, " ") + "\"\n"
}
