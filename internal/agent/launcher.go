package agent

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/berth/berth/internal/secret"
	"github.com/berth/berth/internal/shellword"
)

// linkedLoginScript runs an agent whose login file has a fixed path, $own, which is a symbolic link to $shared. A refresh writes through
// the link. A login may replace it with a file, which is then moved, within a second. A logout deletes only the link.
const linkedLoginScript = `share_login() {
	[ -s "$own" ] && [ ! -L "$own" ] || return 0
	copy=$(mktemp "$shared.XXXXXX") && cat "$own" >"$copy" && mv -f "$copy" "$shared" && ln -sf "$shared" "$own"
}
mkdir -p "${own%%/*}"
share_login
ln -sf "$shared" "$own"
(
	trap 'kill $!; exit' TERM
	while kill -0 $$; do
		sleep 1 &
		wait $!
		share_login
	done
) </dev/null >/dev/null 2>&1 &
watcher=$!
trap : INT TERM
%s
status=$?
kill $watcher 2>/dev/null
wait $watcher 2>/dev/null
share_login
[ -L "$own" ] || [ -e "$own" ] || [ ! -d "${own%%/*}" ] || rm -f "$shared"
exit $status
`

// formatLauncher returns the shell script that starts program with the script's arguments. It holds no secret.
func (p *Plan) formatLauncher(configured *launch, program []string, keepsLogin bool) string {
	var script strings.Builder
	printf := func(format string, args ...any) { _, _ = fmt.Fprintf(&script, format, args...) }
	printf("# `berth run %s` writes this file at each start.\nunset %s\n", p.Preset.Name, p.Preset.configVariable)
	for _, name := range slices.Sorted(maps.Keys(configured.env)) {
		printf("export %s\n", shellword.Quote(name+"="+configured.env[name]))
	}
	// The placeholder of a key that this start does not use would override the login, or the key that it does use.
	for _, api := range configured.endpoints {
		for _, name := range api.keyVariables {
			isUsed := slices.ContainsFunc(configured.endpoints, func(other endpoint) bool { return other.keyVariable == name })
			if !isUsed && shellword.IsName(name) {
				printf("[ \"${%s-}\" != %s ] || unset %[1]s\n", name, secret.FormatPlaceholder(name))
			}
		}
	}
	command := shellword.Join(slices.Concat(program, configured.args)) + ` "$@"`
	login := p.Preset.login
	if keepsLogin {
		printf("mkdir -p %s\n", p.getLoginDir())
	}
	switch {
	case !keepsLogin:
		printf("exec %s\n", command)
	case login.dirVariable != "":
		printf("export %s=%s\nexec %s\n", login.dirVariable, p.getLoginDir(), command)
	default:
		printf("own=$HOME/%s\nshared=%s\n", path.Join(login.dir, login.fileName), path.Join(p.getLoginDir(), login.fileName))
		printf(linkedLoginScript, command)
	}
	return script.String()
}
