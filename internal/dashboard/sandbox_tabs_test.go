package dashboard

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
)

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	testbed.Must(t, err)
	return string(content)
}

// waitForDownload returns the content of a file that the browser has finished saving.
func (p *tab) waitForDownload(name string) string {
	p.t.Helper()
	path := filepath.Join(p.downloadDir, name)
	testbed.WaitUntil(p.t, "the download of "+name, func() bool {
		info, err := os.Stat(path)
		return err == nil && info.Size() > 0
	})
	return readFile(p.t, path)
}

func TestFileBrowser(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	testbed.Sh(t, fixture.Open("a"), "mkdir many; touch many/{100..350}; seq 1500 > long; printf '\\0\\377' > data.bin; ln -s many link; "+
		"echo '"+markup+"' > '"+markup+"'")
	page := openDashboard(t, fixture)
	page.showSandbox("a", "tab", "files")
	page.click("button", "Download data.bin")
	testbed.Equal(t, page.waitForDownload("data.bin"), "\x00\xff")
	page.click(".file-name", markup)
	page.waitForText(".file-lines", markup)
	page.click(".path a", "workspace")
	page.click(".file-name", "long")
	page.click(".pager button", "Next")
	page.waitForText(`.file-lines [data-line="1500"]`, "1500")
	page.click(".path a", "workspace")
	page.click(".file-name", "link")
	page.click(".pager button", "Next")
	page.waitForText(".file-name", "350")
	page.showSandbox("a", "tab", "files", "path", "/workspace/many")
	page.waitForText(".pager", "1–200 of 251")
	page.click("button", "Download as tar")
	testbed.Contains(t, page.waitForDownload("many.tar"), "ustar", "350")
}

func TestJobLogResumesAndIsSearchedWhole(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	sandbox := fixture.Open("a")
	page := openDashboard(t, fixture)
	page.showSandbox("a", "tab", "jobs")
	page.waitForText("h2", "No jobs")
	page.dropNextResponse("/jobs")
	page.fill("[name=command]", `printf '\033[31m%s\033[0m\n' '`+markup+`'; cat`)
	page.click("button", "Start job")
	page.waitForText(".notice", "did not respond")
	page.click("button", "Start job")
	page.waitUntil(`document.querySelector("[name=command]").value === ""`)
	page.waitForText(".log span[style*=ansi-1]", markup)
	jobs, err := sandbox.Jobs(t.Context())
	testbed.Must(t, err)
	testbed.Equal(t, len(jobs), 1)

	page.closeConnections()
	testbed.Must(t, sandbox.WriteJob(t.Context(), jobs[0].ID, strings.NewReader("später\n")))
	page.waitUntil(`document.querySelector(".log").textContent === %s`, quoteScript(markup+"\nspäter\n"))
	page.waitForAbsence(".connection-banner", "")
	page.click("button", "Kill")
	page.waitForText(".job-view .badge", "killed")
	testbed.Contains(t, fixture.OK("jobs", "ls", "--task", "a"), "killed")

	// The page loads only the end of this log, and lists only the newer jobs.
	longJob, err := sandbox.StartJob(t.Context(), berth.JobSpec{Text: "echo needle; seq 100000"})
	for index := 0; index < 50 && err == nil; index++ {
		_, err = sandbox.StartJob(t.Context(), berth.JobSpec{Text: "true"})
	}
	testbed.Must(t, err)
	page.waitForText(".pager", "1–50 of 52")
	page.fill(".job-list input", "needle")
	page.click(".job-item", "needle")
	page.waitForText(".log", "100000")
	page.waitUntil(`document.querySelector(".log").textContent.split("\n").length <= 1001`)
	page.click("button", "Download the log")
	testbed.Equal(t, page.waitForDownload(longJob.ID+".log"), fixture.OK("jobs", "log", "--task", "a", longJob.ID))
	page.fill(".job-view input", "NEEDLE")
	page.waitUntil(`document.querySelector(".log")?.textContent === "needle"`)
}

func TestTerminalsOfAShellAndOfAJob(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	sandbox := fixture.Open("a")
	testbed.Sh(t, sandbox, "export GREETING=hello")
	options := berth.TerminalOptions{Text: `echo Question; read -r answer; echo "$answer" > answer; echo "Got $answer"; cat`}
	terminal, job, err := sandbox.StartTerminalJob(t.Context(), options)
	testbed.Must(t, err)
	testbed.Must(t, terminal.Close())
	page := openDashboard(t, fixture)
	page.click(".card-activity", "Question")
	page.click("button", "Attach")
	page.waitForText(".xterm-rows", "Question")
	page.typeText("yes\n")
	page.waitForText(".xterm-rows", "Got yes")
	testbed.Equal(t, testbed.Sh(t, sandbox, "cat answer"), "yes\n")

	page.pressKey(kb.Escape, chromedp.ModifierShift)
	page.waitUntil(`document.activeElement.textContent === "Detach"`)
	page.pressKey(kb.Enter)
	page.click("button", "New shell")
	page.waitUntil(`document.activeElement.closest(".xterm")`)
	page.typeText("echo $GREETING-$((6*7))\n")
	page.waitForText(".xterm-rows", "hello-42")
	job, err = sandbox.Job(t.Context(), job.ID)
	testbed.Must(t, err)
	testbed.Equal(t, job.Running(), true)

	// The shell outlasts a visit to another tab. On a phone, the log there has a usable height.
	page.setViewport(390, 700)
	page.click(".tabs a", "Jobs")
	page.waitUntil(`document.querySelector(".log")?.clientHeight > 300 && document.querySelector("main").scrollWidth <= 390`)
	page.click(".tabs a", "Terminal")
	page.waitForText(".terminal-view:not([hidden]) .xterm-rows", "hello-42")
}

func TestAuditIsSearchedAndPagedOnTheServer(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	sandbox := fixture.Open("a")
	longCommand := ": first\n" + strings.Repeat(": '"+markup+"'\n", 28) + ": last"
	testbed.Sh(t, sandbox, longCommand)
	for index := range 900 {
		testbed.Sh(t, sandbox, fmt.Sprintf(": %d.", index))
	}
	page := openDashboard(t, fixture)
	page.showSandbox("a", "tab", "audit")
	page.waitForText(".audit-row", ": 899.")
	page.click(".pager button", "Next")
	page.waitForText(".audit-row:first-child", ": 849.")
	testbed.Sh(t, sandbox, ": newer")
	page.click(".pager button", "Next")
	page.waitForText(".audit-row:first-child", ": 799.")
	page.fill("input[type=search]", "last")
	page.click(".audit-row summary", "30 lines")
	page.waitUntil(`document.querySelector(".audit-row pre")?.textContent === %s`, quoteScript(longCommand))
}

func TestRefusedHostIsAllowedWithOneClick(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	fixture.Set("network", "allowlist", "network_allow", `["listed.test"]`)
	page := openDashboard(t, fixture)
	// The proxy refuses both without a lookup or a connection.
	hostTarget := "host.berth.internal:" + strings.TrimPrefix(page.base, "http://127.0.0.1:")
	fixture.OK("exec", "--task", "a", "curl -s http://packages.test/; curl -s http://"+hostTarget+"/; true")
	page.click(".card-alert", "2 hosts refused")
	page.click(`.refusal button[title*="packages.test"]`, "Allow")
	page.waitForAbsence(".refusal", "packages.test")
	page.click(".refusal button", "Allow")
	page.waitForText(".toast", "the profile does not allow")
	var network berth.NetworkInfo
	testbed.Must(t, json.Unmarshal([]byte(fixture.OK("network", "ls", "--task", "a", "--json")), &network))
	testbed.Equal(t, strings.Join(network.Allowed, " "), "listed.test packages.test:80")

	approveURL := page.base + "/api/v1/sandboxes/a/network/approve?token=" + page.token
	status, _ := sendRequest(t, "POST", approveURL, `{"target": "never-refused.test:80"}`)
	testbed.Equal(t, status, http.StatusNotFound)
}

func TestPortHasAPreviewLink(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	const server = `perl -MIO::Socket::INET -e '$s = IO::Socket::INET->new(Listen => 5, LocalAddr => "127.0.0.1:8123");
		while ($c = $s->accept) { 1 while <$c> =~ /\S/; print $c "HTTP/1.0 200 OK\r\n\r\nfrom the sandbox"; close $c }'`
	fixture.OK("jobs", "start", "--task", "a", server)
	page := openDashboard(t, fixture)
	page.showSandbox("a", "tab", "ports")
	page.waitForText("td", "8123")
	page.click("button", "Create link")
	page.waitForText("td a", "Open")
	link, err := url.Parse(evaluate[string](page, `document.querySelector("td a").href`))
	testbed.Must(t, err)
	fetchPreview := func() string {
		jar, err := cookiejar.New(nil)
		testbed.Must(t, err)
		dialDashboard := func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, page.proxy.address)
		}
		client := http.Client{Jar: jar, Transport: &http.Transport{DialContext: dialDashboard, DisableKeepAlives: true}}
		response, err := client.Get(link.String())
		testbed.Must(t, err)
		body, err := io.ReadAll(response.Body)
		testbed.Must(t, errors.Join(err, response.Body.Close()))
		return string(body)
	}
	testbed.Equal(t, fetchPreview(), "from the sandbox")
	page.click("button", "Revoke links")
	page.waitForText(".toast", "Revoked")
	testbed.Equal(t, strings.Contains(fetchPreview(), "from the sandbox"), false)
}
