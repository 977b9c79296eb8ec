package dashboard

import (
	"io"
	"path"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/shellword"
	"github.com/berth/berth/internal/testbed"
)

// fullScreenAgent draws as an agent does: out of order, by moving the cursor, and with an input box above a status line.
const fullScreenAgent = `printf '\033[?1049h\033[5;1Hstatus line\033[3;1H────────────────────────\033[1;1HReading\033[9Gmain.go\r\033[K'
printf '\033[1;1HEditing\033[9Gmain.go\033[4;1H'; while read -r line; do echo "Got $line"; done`

func TestAgentScreenIsShownAndItsTerminalResumes(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	sandbox := fixture.Open("a")
	launcherPath := "/tmp/.local/share/berth/agents/claude"
	testbed.Sh(t, sandbox, "mkdir -p "+path.Dir(launcherPath)+"; printf %s "+shellword.Quote(fullScreenAgent)+" > "+launcherPath)
	terminal, job, err := sandbox.StartTerminalJob(t.Context(), berth.TerminalOptions{Text: shellword.Join([]string{"sh", launcherPath})})
	testbed.Must(t, err)
	testbed.Must(t, terminal.Close())
	page := openDashboard(t, fixture)
	page.waitUntil(`document.querySelector(".card-activity")?.textContent === "$ claudeEditing main.go"`)
	page.click(".card-activity", "")
	page.click(".tabs a", "Jobs")
	page.waitForText(".log", "Editing main.go\n\n─")

	page.click(".tabs a", "Terminal")
	page.click("button", "Attach")
	page.waitForText(".xterm-rows", "Editing")
	evaluate[bool](page, `Boolean(window.firstScreen = document.querySelector(".xterm"))`)
	page.closeConnections()
	page.waitUntil(`!firstScreen.isConnected && document.activeElement.closest(".xterm")`)
	page.typeText("again\n")
	page.waitForText(".xterm-rows", "Got again")

	// The page does not take the terminal back from another client.
	other, err := sandbox.AttachJob(t.Context(), job.ID, 24, 80)
	testbed.Must(t, err)
	page.waitForText("button", "Attach again")
	_, err = io.WriteString(other, "\x04")
	testbed.Must(t, err)
	_, err = io.Copy(io.Discard, other)
	testbed.Must(t, err)
	exitCode, err := other.Wait()
	testbed.Must(t, err)
	testbed.Equal(t, exitCode, 0)
}
