package dashboard

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/testbed"
)

const initProject = `git init -qb main; git config user.name test; git config user.email test@example.com
seq 20 >numbers; seq 100 130 >old; echo true >script; echo text >type; echo gone >gone; git add .; git commit -qm first`

// runShell runs a script on the host, and returns its stdout.
func runShell(t *testing.T, dir, script string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = dir
	outcome := testbed.Run(t, cmd)
	if outcome.Code != 0 {
		t.Fatalf("%s: %+v", script, outcome)
	}
	return outcome.Stdout
}

func TestEmptyReviewLoadsTheFirstChangeAndMarksOnlyNewWords(t *testing.T) {
	t.Parallel()
	f := newBoardFixture(t)
	runShell(t, f.Dir, initProject)
	f.OK("exec", "--copy-cwd", "true")
	page := openDashboard(t, f.Fixture)
	page.click(".sandbox-card a", "default")
	page.click(".tabs a", "Changes")
	page.waitForText("h2", "No changes to review")
	f.OK("exec", "--copy-cwd", "sed -i 's/^12$/12 more/' numbers")
	page.closeConnections() // a new subscription does not wait for the next scan
	page.waitUntil(`[...document.querySelectorAll(".diff-line mark")].map((mark) => mark.textContent).join() === " more"`)
}

func TestCopyIsReviewedAndApplied(t *testing.T) {
	t.Parallel()
	f := newBoardFixture(t)
	runShell(t, f.Dir, initProject)
	f.OK("exec", "--copy-cwd", `sed -i 's/^12$/twelve/' numbers; mv old new; chmod +x script; ln -sf numbers type; rm gone
		printf '\0\1' >binary; echo 'export A=1' >.envrc; printf 'diff --git a/x b/x\n%s\342\200\256\n' '`+markup+`' >'`+markup+`'
		mkdir many; for index in $(seq 100 220); do seq $index >many/$index; done`)
	page := openDashboard(t, f.Fixture)
	page.click("nav a", "Review")
	page.waitForText("td", "129 files")
	page.click("td a", "default")
	for path, texts := range map[string][]string{
		"numbers": {"1212", "12twelve"}, "new": {"old → new", "renamed"}, "script": {"regular file → executable"}, "gone": {"deleted", "1gone"},
		"type": {"regular file → symbolic link", "1text", "1numbers"}, "binary": {"A binary file"}, ".envrc": {"shell setting"},
		markup: {"1diff --git a/x b/x", "2" + markup + "U+202E"},
	} {
		page.click(".file-list a", path)
		for _, text := range texts {
			page.waitForText(".file-diff[aria-label='"+path+"']", text)
		}
	}
	const countPatchRequests = `performance.getEntriesByType("resource").filter((entry) => entry.name.includes("/diffs/")).length`
	if count := evaluate[int](page, countPatchRequests); count < 8 || count > 15 {
		t.Errorf("the page loaded %d patches to show 8 files", count)
	}
	page.click(".file-list a", "219")
	page.openTab(evaluate[string](page, "location.href")).waitForText("[aria-label='many/219'] .diff-line", "219219")
	page.click("button", "Download the patch")
	page.waitForDownload("changes.patch")
	runShell(t, f.Dir, "git apply --check "+filepath.Join(page.downloadDir, "changes.patch"))

	// Chosen files are applied although another has changed, and a change that was not read is refused.
	f.OK("exec", "--copy-cwd", "echo unread >>.envrc")
	page.click("[type=checkbox]", "Include all")
	page.click("[type=checkbox]", "Include new")
	page.click("[type=checkbox]", "Include script")
	page.doubleClick("button", "Apply 2 of 129")
	page.waitForText(".review-bar", "127 files")
	testbed.Equal(t, runShell(t, f.Dir, "git status -s"), " D old\n M script\n?? new\n")
	f.OK("exec", "--copy-cwd", "echo unread >>numbers")
	page.click("button", "Apply all")
	page.waitForText("dialog", ".envrc shell setting")
	page.click("dialog footer button", "Apply all")
	page.waitForText("dialog .notice", "differ from the reviewed version: numbers")
	testbed.Contains(t, f.Berth("apply", "--expect=0123", "numbers").Stderr, "differ from the reviewed version: numbers")
	page.click("dialog button", "Cancel")
	page.click(".notice button", "Reload")

	runShell(t, f.Dir, "echo host >>numbers")
	page.waitForText(".file-list a", "numbers+2")
	page.click("button", "Apply all")
	page.click("dialog footer button", "Apply all")
	page.waitForText(".notice .path-list", "numbers")
	testbed.Equal(t, runShell(t, f.Dir, "git status -s"), " M numbers\n D old\n M script\n?? new\n")
	page.click(".notice button", "Bring my changes")
	page.waitForText(".file-list a", "numbers+5") // the list moves when it has reloaded
	page.click(".file-list a", "numbers")
	page.waitForText(".diff-line", "<<<<<<< sandbox")
	f.OK("exec", "--copy-cwd", "echo resolved >numbers")
	page.click("button", "Reload the changes")
	page.waitForText(".diff-line", "1resolved")
	page.click("button", "Apply all")
	page.click("dialog footer button", "Apply all")
	page.waitForText("h2", "No changes to review")
	testbed.Equal(t, runShell(t, f.Dir, "cat numbers; readlink type; ls many | wc -l"), "resolved\nnumbers\n121\n")
}

func TestTaskIsSentBackAndMerged(t *testing.T) {
	t.Parallel()
	f := newBoardFixture(t)
	runShell(t, f.Dir, initProject)
	f.Set("worker.command", `case $(cat) in
*'git merge origin/main'*) berth exec 'git merge -q origin/main; echo resolved >numbers; git commit -qam resolve' ;;
*'numbers:21'*'> first'*'say second'*) berth exec 'sed -i s/first/second/ numbers; git commit -qam revise' ;;
*) berth exec 'echo first >>numbers; git commit -qam draft' ;;
esac; berth kanban request-review "$BERTH_KANBAN_TASK" --summary 'please check'`)
	id := f.createTask(kanban.Draft{Title: "extend the list", Assignee: "default", Workspace: "worktree:" + f.Dir})
	runWorker := func() { f.Berth("kanban", "wait", "--dispatch", "--timeout=2m") } // a task in review is not done, so it exits with 1
	page := openDashboard(t, f.Fixture)
	page.navigate("/#/review")
	page.waitForText("h2", "No task awaits review")
	runWorker()
	page.click("td a", "extend the list")
	page.waitForText(".commit-list", "please check")
	page.click("button", "Comment on line 21")
	page.fill(".line-note textarea", "say second")
	page.run(chromedp.Reload())
	page.waitUntil(`document.querySelector(".line-note textarea")?.value === "say second"`)
	page.click("button", "Request changes")
	page.fill("[name=comment]", markup)
	page.doubleClick("dialog button", "Send back")
	page.waitForText(".page-header .badge", "ready")
	testbed.Equal(t, f.showTask(id).Comments[0].Body, markup+"\n\nnumbers:21\n> first\nsay second")

	runWorker()
	page.waitForText(".notice", "new commits")
	testbed.Contains(t, f.Berth("kanban", "merge", id, "--expect=0123").Stderr, "not at the reviewed commit 0123")
	page.click("button", "Merge into main")
	page.waitForText(".toast", "not at the reviewed commit")
	page.click(".notice button", "Reload")
	page.waitForText(".diff-line", "21second")

	runShell(t, f.Dir, "echo host >>numbers; git commit -qam host")
	page.click("button", "Merge into main")
	page.waitForText(".notice .path-list", "numbers")
	testbed.Equal(t, runShell(t, f.Dir, "git log --format=%s; git status -s"), "host\nfirst\n")
	page.click(".notice button", "Send back to resolve")
	page.waitForText(".page-header .badge", "ready")
	runWorker()

	// A task that is done stays in the queue until it is merged.
	f.OK("kanban", "complete", id)
	page.click("nav a", "Review")
	page.waitForText("td", "not merged")
	page.click("td a", "extend the list")
	page.click("button", "Merge into main")
	page.waitForText(".review-bar .badge", "merged")
	testbed.Equal(t, runShell(t, f.Dir, "cat numbers; git status -s"), "resolved\n")
	page.click("nav a", "Review")
	page.waitForText("h2", "No task awaits review")
}
