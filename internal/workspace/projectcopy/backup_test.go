package projectcopy

import (
	"strings"
	"testing"
)

func TestApplyBacksUpDiscardedFiles(t *testing.T) {
	const expiredBackup = "mkdir -p .git/berth-backups/old; touch -t 200001010000 .git/berth-backups/old"
	f := newCopiedFixture(t, initRepository+"echo mine >> a; echo notes > d/notes; "+expiredBackup)
	f.runInCopy("git stash -qu")
	requireEqual(t, formatResult(f.Apply(t.Context(), nil)), "modified a; deleted d/notes")
	requireEqual(t, f.runOnHost("git status -s; cd .git/berth-backups; ls | wc -l | xargs; tail -n 1 */a; cat */d/notes"), "1\nmine\nnotes\n")
	requireEqual(t, len(f.notices), 1)
	requireEqual(t, strings.HasSuffix(f.notices[0], "keeps your versions: d/notes, a"), true)
}

func TestApplyMakesNoBackupOfRecoverableFiles(t *testing.T) {
	f := newCopiedFixture(t, initRepository+"echo mine >> a; echo notes > notes")
	f.runInCopy("echo more >> a; rm d/b; mv notes renamed")
	_, err := f.Apply(t.Context(), nil)
	requireNoError(t, err)
	f.runOnHost("test ! -e .git/berth-backups")
	requireEqual(t, strings.Join(f.notices, "; "), "")
}

func TestApplyBacksUpRevertedFilesThatGitConverts(t *testing.T) {
	f := newCopiedFixture(t, initRepository+`git config core.autocrlf true; rm a d/b; git checkout -q .; printf 'mine\r\n' | tee -a a >> d/b`)
	f.runInCopy(`git checkout -q a; printf 'more\r\n' >> d/b`)
	requireEqual(t, formatResult(f.Apply(t.Context(), nil)), "modified a; modified d/b")
	requireEqual(t, f.runOnHost("cd .git/berth-backups/*; ls; tail -n 1 a"), "a\nmine\r\n")
}

func TestApplyKeepsItsBackupIfOnlyTheCleanupFails(t *testing.T) {
	f := newFixture(t, initRepository+"echo mine > notes") // not parallel, since it replaces afterStep
	requireNoError(t, f.Create(t.Context()))
	f.runInCopy("rm notes")
	original := afterStep
	defer func() { afterStep = original }()
	afterStep = func() {
		if !f.Store.hasFile(nextBaselineName) { // the apply is committed
			f.runScript(string(f.Store), "rm -r journal; mkdir -p journal/blocker")
		}
	}
	_, err := f.Apply(t.Context(), nil)
	requireEqual(t, err != nil, true)
	requireEqual(t, f.runOnHost("test ! -e notes; cat .git/berth-backups/*/notes"), "mine\n")
}
