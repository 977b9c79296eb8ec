package workspace_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth/internal/testbed"
	"github.com/berth/berth/internal/workspace"
)

// unsavedSetup creates the repositories origin and library, and enters a clone of origin.
const unsavedSetup = `
git config --global user.name Tester; git config --global user.email tester@example.com
git config --global protocol.file.allow always; git config --global init.defaultBranch main
for name in library origin; do
	git init -q $name; echo base >$name/file; echo ignored >$name/.gitignore
	git -C $name add .; git -C $name commit -qm base
done
git clone -q origin clone; cd clone
commit() { git commit -qm "$1" --allow-empty; }
deliver() { git -C ../origin fetch -q ../clone HEAD:refs/heads/delivered; }
add_lfs() { git lfs install --skip-repo; git lfs track '*.bin'; echo data >a.bin; git add .; commit lfs; deliver; }
add_submodule() { git submodule add -q "$HOME/library" sub; commit sub; deliver; }
`

// createClone runs script in a fresh clone.
func createClone(t *testing.T, script string) workspace.Directory {
	t.Helper()
	testbed.NeedPrograms(t, "git", "git-lfs")
	home, err := filepath.EvalSymlinks(t.TempDir())
	testbed.Must(t, err)
	cmd := exec.Command("bash", "-ec", unsavedSetup+script)
	cmd.Dir = home
	cmd.Env = []string{"HOME=" + home, "PATH=" + os.Getenv("PATH")}
	if out := testbed.Run(t, cmd); out.Code != 0 {
		t.Fatalf("%s: %+v", script, out)
	}
	return workspace.Directory{Path: filepath.Join(home, "clone"), MountPoint: "/workspace", Origin: filepath.Join(home, "origin")}
}

func TestFindUnsavedWork(t *testing.T) {
	const saveLFS = "add_lfs; cp -r .git/lfs ../origin/.git/; "
	for _, test := range []struct{ name, script, expected string }{
		{"clean", "touch file ignored; mkdir cache; touch cache/.git", ""},
		{"fetched", "commit new; deliver", ""},
		{"fetched and deleted", "commit new; deliver; git -C ../origin branch -qD delivered", "/workspace: unsaved commits"},
		{"merged and deleted", "commit new; deliver; cd ../origin; git merge -q delivered; commit next; git branch -qd delivered", ""},
		{"pushed", "git remote add other ../library; commit new; git push -q other HEAD:topic", ""},
		{"no repository", "rm -rf .git", ""},
		{"modified", "echo edit >file", `/workspace: uncommitted changes: "file"`},
		{"staged", "echo edit >file; git add file; echo base >file", `/workspace: uncommitted changes: "file"`},
		{"assume unchanged", "git update-index --assume-unchanged file; echo edit >file", "/workspace: files marked assume-unchanged"},
		{"untracked", "git config status.showUntrackedFiles no; touch a b c 'd e'", `/workspace: untracked files: "a", "b", "c" and 1 more`},
		{"stash", "echo edit >file; git stash -q", "/workspace: stashed changes"},
		{"branch", "git switch -qc aside; commit new; git switch -q main; git gc -q", `/workspace: unsaved commits: "refs/heads/aside"`},
		{"detached", "git switch -q --detach; commit new", `/workspace: unsaved commits: "HEAD"`},
		{"tag", "commit new; git tag -am v1 v1; git reset -q --hard HEAD^", `/workspace: unsaved commits: "refs/tags/v1"`},
		{"lfs", "add_lfs", "/workspace: LFS objects"},
		{"lfs in origin", saveLFS + "touch -d yesterday a.bin", ""},
		{"lfs modified", saveLFS + "echo edit >a.bin", `/workspace: uncommitted changes: "a.bin"`},
		{"clean submodule", "add_submodule", ""},
		{"modified submodule", "add_submodule; echo edit >sub/file", `/workspace/sub: uncommitted changes: "file"`},
		{"submodule commit", "add_submodule; (cd sub; commit new); git add sub; commit bump; deliver", "/workspace/sub: unsaved commits"},
		{"removed submodule", "add_submodule; (cd sub; commit new); git submodule -q deinit -f sub", "/workspace/.git/modules/sub: unsaved"},
		{"ignored repository", "git init -q ignored; (cd ignored; commit new)", "/workspace/ignored: unsaved commits"},
		{"sha256", "git init -q --object-format=sha256 ignored; (cd ignored; commit new)", "/workspace/ignored: unsaved commits"},
		{
			"linked worktree",
			"git worktree add -q ignored; echo edit >ignored/file; echo gitdir: /workspace/.git/worktrees/ignored >ignored/.git",
			`/workspace/ignored: uncommitted changes: "file"`,
		},
		{"own commondir", "echo ./ >.git/commondir; commit new", "/workspace: unsaved commits"},
		{"git directory outside", "rm -rf .git; echo gitdir: ../origin/.git >.git", "/workspace: cannot be checked"},
		{"damaged", "rm .git/HEAD; mkfifo .git/HEAD", "/workspace: cannot be checked"},
		{"origin deleted", "rm -rf ../origin", "/workspace: cannot be checked"},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			reasons := workspace.FindUnsavedWork(t.Context(), createClone(t, test.script))
			if len(reasons) != min(len(test.expected), 1) || !strings.HasPrefix(strings.Join(reasons, ""), test.expected) {
				t.Errorf("got %q, expected %q", reasons, test.expected)
			}
		})
	}
}

func TestFindUnsavedWorkRunsNoConfiguredProgram(t *testing.T) {
	t.Parallel()
	directory := createClone(t, `add_submodule
for dir in sub .; do (
	cd $dir; echo edit >file; echo 'file filter=marker diff=marker' >.gitattributes
	hook=$(git rev-parse --absolute-git-dir)/hooks/post-index-change
	printf '#!/bin/sh\ntouch %s/executed\n' "$HOME" >"$hook"; chmod +x "$hook"
	for key in core.fsmonitor filter.marker.clean diff.marker.textconv core.pager; do git config $key "$hook"; done
) done`)
	marker := filepath.Join(directory.Path, "..", "executed")
	reasons := workspace.FindUnsavedWork(t.Context(), directory)
	testbed.Contains(t, strings.Join(reasons, "\n"), "/workspace: uncommitted changes", "/workspace/sub: uncommitted changes")
	if _, err := os.Stat(marker); err == nil {
		t.Fatal("a program from the repository's config was executed")
	}
	testbed.Run(t, exec.Command("git", "-C", directory.Path, "status")) // the control: plain git executes it
	_, err := os.Stat(marker)
	testbed.Must(t, err)
}
