package scenarios

import (
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/creack/pty"

	"github.com/berth/berth/internal/testbed"
)

// window is a berth command on a terminal.
type window struct {
	t        *testing.T
	cmd      *exec.Cmd
	terminal *os.File

	mu     sync.Mutex
	output strings.Builder
}

func (p *project) openWindow(cols uint16, args ...string) *window {
	w := &window{t: p.t, cmd: p.Command(args...)}
	var err error
	w.terminal, err = pty.StartWithSize(w.cmd, &pty.Winsize{Rows: 24, Cols: cols})
	testbed.Must(p.t, err)
	p.t.Cleanup(func() {
		_ = w.cmd.Process.Kill() // it may have exited
		_ = w.terminal.Close()
		if p.t.Failed() {
			p.t.Logf("berth %q printed %q", args, w.getOutput())
		}
	})
	go func() {
		buffer := make([]byte, 4096)
		for {
			size, err := w.terminal.Read(buffer)
			w.mu.Lock()
			w.output.Write(buffer[:size])
			w.mu.Unlock()
			if err != nil {
				return
			}
		}
	}()
	return w
}

func (w *window) getOutput() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.output.String()
}

func (w *window) waitForText(text string) {
	w.t.Helper()
	testbed.WaitUntil(w.t, text, func() bool { return strings.Contains(w.getOutput(), text) })
}

func (w *window) sendKeys(keys string) {
	_, err := w.terminal.WriteString(keys)
	testbed.Must(w.t, err)
}

func (w *window) waitForExit() int {
	_ = w.cmd.Wait() // the caller checks the exit code
	return w.cmd.ProcessState.ExitCode()
}

func TestAttach(t *testing.T) {
	p := newProject(t, "native")
	// It enables bracketed paste, queries the terminal, and prints its size whenever that changes.
	// `read -t` would lose the part of a line that it has read when it times out.
	const program = `printf '\033[?2004h\033[c'; trap 'echo "size $(stty size)."' WINCH; echo "started $(stty size)."
head -n 1 </dev/tty >/tmp/line & until grep -qsx quit /tmp/line; do sleep 0.05; done; touch result; exit 7`
	first := p.openWindow(100, "run", "--", "bash", "-c", program)
	first.waitForText("started 24 100.")
	testbed.Must(t, first.cmd.Process.Kill())
	first.waitForExit()

	second := p.openWindow(90, "attach")
	second.waitForText("started 24 100.")
	second.waitForText("size 24 90.")
	testbed.Contains(t, second.getOutput(), "\x1b[?2004h")
	testbed.Equal(t, strings.Contains(second.getOutput(), "\x1b[c"), false)
	testbed.Must(t, pty.Setsize(second.terminal, &pty.Winsize{Rows: 30, Cols: 70}))
	second.waitForText("size 30 70.")

	third := p.openWindow(80, "attach")
	second.waitForText("another terminal has attached")
	third.waitForText("size 24 80.")
	third.sendKeys("\x1a")
	third.waitForText("\x1b[?2004l\x1b[Jberth: detached")
	testbed.Equal(t, third.waitForExit(), 0)

	fourth := p.openWindow(60, "attach")
	fourth.waitForText("size 24 60.")
	fourth.sendKeys("quit\n")
	fourth.waitForText("added  result")
	testbed.Equal(t, fourth.waitForExit(), 7)

	late := p.openWindow(80, "attach")
	late.waitForText("has ended with exit code 7")
	testbed.Equal(t, late.waitForExit(), 7)
}

func TestSecondRunOfAgent(t *testing.T) {
	p := newProject(t, "native")
	p.OK("exec", "--copy-cwd", `mkdir -p ~/.local/bin; printf '#!/bin/sh\necho "agent started"; exec cat\n' >~/.local/bin/claude
chmod +x ~/.local/bin/*`)
	first := p.openWindow(80, "run", "claude")
	first.waitForText("has no API key or login")
	first.waitForText("agent started")
	testbed.Contains(t, p.Berth("run", "claude").Stderr, "Claude Code is running in this sandbox too")
	first.sendKeys("typed earlier\n")
	first.waitForText("typed earlier\r\ntyped earlier")
	first.sendKeys("\x1b[92;5u")
	first.waitForExit()
	testbed.WaitUntil(t, "the detach", func() bool { return !strings.Contains(p.OK("jobs", "list", "--json"), `"attached"`) })

	second := p.openWindow(80, "run", "claude", "--", "--continue")
	second.waitForText("typed earlier")
	second.sendKeys("\x1a")
	second.waitForExit()
	testbed.WaitUntil(t, "the detach", func() bool { return !strings.Contains(p.OK("jobs", "list", "--json"), `"attached"`) })

	third := p.openWindow(80, "run", "claude")
	third.waitForText("typed earlier")
	third.sendKeys("\x03")
	testbed.Equal(t, third.waitForExit(), 130)
}
