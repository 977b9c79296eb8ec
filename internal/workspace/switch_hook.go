package workspace

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/berth/berth/internal/shellword"
	"github.com/berth/berth/internal/wire/livemount"
)

// switchHookFormat is a post-checkout hook that undoes a switch between commits that differ outside a mounted subdirectory.
// Git cannot write those files, yet it moves HEAD and the index, so `commit -a` would revert them. No hook runs before a switch.
// The format's arguments are the quoted top of the working tree, and the quoted subdirectory relative to it.
const switchHookFormat = `#!/bin/sh
work_tree=%s subdirectory=%s old_commit=$1 new_commit=$2
[ "$3" = 1 ] && [ "$(git rev-parse --show-toplevel)" = "$work_tree" ] || exit 0
diff_outside() {
	git diff-tree -r --ignore-submodules "$@" "$old_commit" "$new_commit" -- ":(exclude,literal)$subdirectory"
}
diff_outside --quiet 2>/dev/null
[ $? = 1 ] || exit 0
set -e
diff_outside -z --name-only | git --literal-pathspecs reset -q "$old_commit" --pathspec-from-file=- --pathspec-file-nul
git update-index -q --refresh || true
git read-tree -m -u "$new_commit" "$old_commit"
previous_ref=$(git rev-parse --symbolic-full-name '@{-1}' 2>/dev/null) || previous_ref=
case $previous_ref in
refs/heads/*)
	git symbolic-ref -m 'berth: undo the switch' HEAD "$previous_ref"
	git update-ref -m 'berth: undo the switch' HEAD "$old_commit" ;; # switch -C may have moved the branch
*) git update-ref -m 'berth: undo the switch' --no-deref HEAD "$old_commit" ;;
esac
echo "berth: the switch was undone, because it changes read-only files outside $subdirectory;" \
	"switch on the host, or mount $work_tree" >&2
exit 1
`

// The switch hook must run whichever hooks the sandbox has. So its config ends by including overrideConfigName. That is empty until
// the sandbox sets core.hooksPath or replaces the hook. It then names overrideHooksName, whose hooks call the sandbox's own.
// It is not always filled, because pre-commit and Git LFS cannot install their hooks while core.hooksPath names that directory.
const (
	overrideConfigName = "hooks-override.config"
	overrideHooksName  = "hooks-override"
	overrideInclude    = "[include]\n\tpath = " + livemount.StoreDir + "/" + overrideConfigName + "\n"
	overrideConfig     = "[core]\n\thooksPath = " + livemount.StoreDir + "/" + overrideHooksName + "\n"
	forwardingHook     = `#!/bin/sh
name=${0##*/}
[ "$name" != post-checkout ] || "${0%/*}/undo-switch" "$@" || exit
hooks=$(git config --local --no-includes --path core.hooksPath) || hooks=$(git rev-parse --git-common-dir)/hooks
[ ! -x "$hooks/$name" ] || exec "$hooks/$name" "$@"
`
)

// forwardedHooks are git's client-side hooks, each of which has no effect if it only succeeds.
const forwardedHooks = "applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit prepare-commit-msg commit-msg " +
	"post-commit pre-rebase post-checkout post-merge pre-push reference-transaction pre-auto-gc post-rewrite sendemail-validate " +
	"post-index-change"

// installSwitchHook makes the sandbox's git run that hook in repository.
func (p *planner) installSwitchHook(repository gitDirectory) error {
	hooksName := formatStoreName(repository.getPath("hooks"))
	if _, err := p.store.ensureDir(hooksName); err != nil {
		return err
	}
	workTree := p.getWorkTree()
	script := fmt.Sprintf(switchHookFormat, shellword.Quote(workTree), shellword.Quote(strings.TrimPrefix(p.Project, workTree+"/")))
	hookName := hooksName + "/post-checkout"
	if _, err := p.store.own.Lstat(hookName); err != nil {
		if err := p.writeHook(hookName, script); err != nil {
			return err
		}
	}
	configName := formatStoreName(repository.getPath("config"))
	p.watchContent(filepath.Join(p.store.own.Name(), configName))
	p.watchContent(filepath.Join(p.store.own.Name(), hookName))
	hasHooksPath := bytes.Contains(bytes.ToLower(readRegularFile(p.store.own, configName)), []byte("hookspath"))
	if !hasHooksPath && !p.expectsHooksPath() && hasContent(p.store.own, hookName, script) {
		_, err := p.store.writeFile(overrideConfigName, "")
		return err
	}
	return p.overrideHooks(script)
}

// expectsHooksPath reports whether the project has hooks for which a setup script, such as husky's in `npm install`, sets core.hooksPath.
// The override must then exist beforehand, since a switch may follow in the same call.
func (p *planner) expectsHooksPath() bool {
	for _, dir := range []string{p.getWorkTree(), p.Project} {
		for _, name := range []string{".husky", ".githooks"} {
			if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
				return true
			}
		}
	}
	return false
}

func (p *planner) overrideHooks(switchHook string) error {
	if _, err := p.store.ensureDir(overrideHooksName); err != nil {
		return err
	}
	for name := range strings.FieldsSeq(forwardedHooks) {
		if err := p.writeHook(overrideHooksName+"/"+name, forwardingHook); err != nil {
			return err
		}
	}
	if err := p.writeHook(overrideHooksName+"/undo-switch", switchHook); err != nil {
		return err
	}
	_, err := p.store.writeFile(overrideConfigName, overrideConfig)
	return err
}

func (p *planner) writeHook(name, script string) error {
	if hasContent(p.store.own, name, script) {
		return nil
	}
	return writeEntry(p.store.own, name, copiedEntry{mode: 0o755, content: []byte(script)})
}
