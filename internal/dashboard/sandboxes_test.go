package dashboard

import (
	"encoding/json"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
)

// showSandbox goes to a sandbox's page. parameters are alternating names and values.
func (p *tab) showSandbox(task string, parameters ...string) {
	p.t.Helper()
	query := url.Values{"profile": {"default"}, "task": {task}}
	for index := 0; index+1 < len(parameters); index += 2 {
		query.Set(parameters[index], parameters[index+1])
	}
	p.navigate("/#/sandbox?" + query.Encode())
}

// listSandboxesByTask returns what `berth ls` lists.
func listSandboxesByTask(fixture *testbed.Fixture, flags ...string) map[string]berth.Info {
	fixture.T().Helper()
	var infos []berth.Info
	testbed.Must(fixture.T(), json.Unmarshal([]byte(fixture.OK(append([]string{"ls", "--json"}, flags...)...)), &infos))
	infoByTask := map[string]berth.Info{}
	for _, info := range infos {
		infoByTask[info.Task] = info
	}
	return infoByTask
}

func TestSandboxListFiltersPagesAndActsInBulk(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	fixture.OK("create", "--task", markup, "--label", "note="+markup)
	fixture.OK("fork", "--task", markup, "--count", "51", "--label", "run=eval", "trial")
	// Two projects have a sandbox of one task, and the bulk action selects only one of them.
	for project, label := range map[string]string{"selected": "run=eval", "other": "run=other"} {
		command := fixture.Command("create", "--task", "twin", "--copy-cwd", "--label", label)
		command.Dir = filepath.Dir(fixture.Write(project+"/file", ""))
		testbed.Equal(t, testbed.Run(t, command).Code, 0)
	}
	page := openDashboard(t, fixture)
	page.click(".sidebar a", "Sandboxes")
	page.waitForText(".pager", "1–50 of 54")
	page.selectOption(".toolbar select", "task")
	page.waitForText("tbody .name", markup)
	page.click(".pager button", "Next")
	page.waitForText(".pager", "51–54 of 54")

	// The search finds what is on another page, and a link holds it.
	page.fill("input[type=search]", "TRIAL-9 eval")
	page.waitUntil(`document.querySelectorAll("tbody tr").length === 1`)
	page.click("td input", "Select trial-9")
	other := page.openTab(evaluate[string](page, "location.href"))
	other.waitForText(".bulk-actions", "1 selected")
	other.click(".bulk-actions button", "Start")
	other.waitForText(".toast", "Started 1 sandbox")
	testbed.Equal(t, listSandboxesByTask(fixture)["trial-9"].State, berth.Running)

	page.click("a.chip", "run=eval")
	page.waitForText(".pager", "1–50 of 52")
	page.click("th input", "Select this page")
	page.click(".bulk-actions button", "Select all 52")
	page.click(".bulk-actions button", "Remove")
	page.waitForText("dialog h2", "Remove 52 sandboxes?")
	page.waitForText(".plan-keeps", "/workspace")
	page.click("dialog input[name=purge]", "")
	page.waitForText(".plan-deletes", "/workspace")
	page.click("dialog button[type=submit]", "Remove")
	page.waitForText(".toast", "Removed 52 sandboxes")
	remaining := listSandboxesByTask(fixture)
	testbed.Equal(t, len(remaining), 2)
	testbed.Equal(t, filepath.Base(remaining["twin"].Mount), "other")
	testbed.Equal(t, len(listSandboxesByTask(fixture, "--state", "removed")), 0)
}

func TestSandboxFromAnImageWithSnapshotsAndForks(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	fixture.OK("image", "import", testbed.GetRootfsPath(t, "busybox.tar"), "localhost/base")
	page := openDashboard(t, fixture)
	page.waitForText("h2", "No sandboxes yet")

	// A dialog keeps its input after an error, and after it is closed.
	page.typeText("n")
	page.waitForText("dialog h2", "New sandbox")
	page.typeText("../a b")
	page.fill("[name=image]", "localhost/base")
	page.fill("[name=labels]", "team")
	page.click("dialog button", "Create")
	page.waitForText("dialog .notice", "is not KEY=VALUE")
	page.pressKey(kb.Escape)
	page.waitForAbsence("dialog", "")
	page.click("header button", "New sandbox")
	page.fill("[name=labels]", "team=search")
	page.selectOption("[name=ttl]", "3600")
	page.doubleClick("dialog button", "Create")
	page.waitForText("h1", "../a b")
	created := listSandboxesByTask(fixture)["../a b"]
	testbed.Contains(t, created.Image, "localhost/base")
	testbed.Equal(t, created.Labels["team"], "search")
	testbed.Equal(t, created.ExpiresAt.IsZero(), false)

	page.click("button", "Labels and expiry")
	page.fill("[name=labels]", "owner=me")
	page.selectOption("[name=ttl]", "0")
	page.click("dialog button", "Save")
	page.waitForText(".description-list .chip", "owner=me")
	updated := listSandboxesByTask(fixture)["../a b"]
	testbed.Equal(t, fmt.Sprint(updated.Labels, updated.ExpiresAt.IsZero()), "map[owner:me] true")

	fixture.OK("exec", "--task", "../a b", "echo saved > /workspace/file")
	page.click("header button", "Snapshot")
	page.fill("dialog [name=name]", "before")
	page.click("dialog button", "Save")
	page.waitForText("[data-snapshot=before]", "before")
	fixture.OK("exec", "--task", "../a b", "echo edited > /workspace/file")
	page.click(".page-header button", "Fork")
	page.fill("dialog [name=task]", "live")
	page.click("dialog button[type=submit]", "Fork")
	page.waitForText("h1", "live")
	testbed.Equal(t, fixture.OK("exec", "--task", "live", "cat /workspace/file"), "edited\n")

	page.click(".sidebar a", "Sandboxes")
	page.click("header button", "New sandbox")
	page.fill("dialog [name=task]", "from-snapshot")
	page.selectOption("[name=source]", "snapshot")
	page.waitForText("[name=snapshot]", "../a b: before")
	page.click("dialog button", "Create")
	page.waitForText("h1", "from-snapshot")
	testbed.Equal(t, fixture.OK("exec", "--task", "from-snapshot", "cat /workspace/file"), "saved\n")

	page.click(".tabs a", "Snapshots")
	page.waitForText("[data-snapshot=before] [aria-current]", "from-snapshot")
	page.waitForText(".tree > li > ul > [data-task=live]", "live")
	page.click(".tree a", "../a b")
	page.click("[data-snapshot=before] button", "Restore")
	page.waitForText(".plan-deletes", "installed packages")
	page.waitForText(".plan-keeps", `snapshot "before"`)
	page.click("dialog button[type=submit]", "Restore")
	page.waitForText(".toast", "Restored before")
	testbed.Equal(t, fixture.OK("exec", "--task", "../a b", "cat /workspace/file"), "saved\n")

	page.click("[data-snapshot=before] button", "Delete before")
	page.waitForText(".plan-deletes", `snapshot "before"`)
	page.click("dialog button[type=submit]", "Delete")
	page.waitForAbsence("[data-snapshot]", "")
	testbed.Equal(t, strings.Contains(fixture.OK("snapshot", "ls", "--task", "../a b"), "before"), false)
}

func TestSandboxPageFollowsItsStateAndNeverStartsIt(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	fixture.OK("exec", "--task", "a", "echo kept > file")
	page := openDashboard(t, fixture)
	page.showSandbox("a")
	page.waitUntil(`document.querySelector(".chart")?.dataset.pointCount > 0`)
	page.waitForText(".usage strong", "MiB")
	page.click(".tabs a", "Files")
	page.waitForText(".file-name", "file")

	page.doubleClick("header button", "Pause")
	page.waitForText("h2", "This sandbox is paused")
	testbed.Equal(t, listSandboxesByTask(fixture)["a"].State, berth.Paused)
	page.click("header button", "Resume")
	page.click("header button", "Stop")
	page.waitForText(".plan-deletes", "/tmp and /var/tmp")
	page.waitForText(".plan-keeps", "/workspace")
	page.click("dialog button[type=submit]", "Stop")
	page.waitForText("h2", "This sandbox is stopped")
	for _, name := range []string{"Jobs", "Terminal", "Ports", "Network", "Snapshots", "Audit", "Summary"} {
		page.click(".tabs a", name)
		page.waitUntil(`%s && !document.querySelector(".loading")`, findElement(".tabs [aria-current]", name))
	}
	testbed.Equal(t, listSandboxesByTask(fixture)["a"].State, berth.Stopped)

	page.click(".tabs a", "Files")
	page.click(".empty-state button", "Start")
	page.waitForText(".file-name", "file")

	// Reading the files and jobs each second does not postpone the idle stop.
	fixture.Set("idle_stop_seconds", "3")
	fixture.OK("exec", "--task", "a", "true")
	lastUsed := listSandboxesByTask(fixture)["a"].LastUsed
	page.waitForText("h2", "This sandbox is stopped")
	testbed.Equal(t, listSandboxesByTask(fixture)["a"].LastUsed, lastUsed)

	fixture.OK("rm", "--task", "a", "--yes")
	page.waitForText("h2", "This sandbox does not exist")
	page.click("a", "Show all sandboxes")
	page.click(".segmented a", "removed")
	page.waitForText("tbody .badge", "removed")
}

func TestLinksNameTheirProfile(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	fixture.OK("profile", "create", "second", "--clone")
	fixture.OK("exec", "--task", "a", "echo in-default")
	fixture.OK("-p", "second", "exec", "--task", "a", "echo in-second")
	page := openDashboard(t, fixture)
	page.waitUntil(`location.hash.includes("profile=default")`)
	page.selectOption("[name=profile]", "second")
	page.waitForText(".sandbox-card", "in-second")
	other := page.openTab(evaluate[string](page, `document.querySelector(".card-activity").href`))
	other.waitForText(".audit-row", "in-second")
	fixture.OK("profile", "delete", "second", "--yes")
	other.waitForText("h2", "The profile second does not exist")
}

func TestOverviewShowsActivityAndWorkToReview(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	fixture.Write("file", "old\n")
	fixture.OK("exec", "--task", "agent", "--copy-cwd", "echo new > file")
	fixture.OK("jobs", "start", "--task", "agent", "--copy-cwd", `printf '\033[32mstep %s\033[0m\n' 1 2 3; sleep 600`)
	page := openDashboard(t, fixture)
	page.waitForText(".sandbox-card[data-busy=true]", "step 3")
	page.click(".review-list a", "1 file")
	page.waitForText(".tabs [aria-current]", "Changes")
	page.click("button", "Apply all")
	page.waitForText("h2", "No changes to review")
	testbed.Equal(t, readFile(t, fixture.Dir+"/file"), "new\n")
}
