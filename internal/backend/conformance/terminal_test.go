package conformance

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sync/errgroup"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
)

// screen is what a terminal has shown, and its keyboard.
type screen struct {
	t    *testing.T
	keys io.Writer

	mu     sync.Mutex
	unread string
}

func watchScreen(t *testing.T, terminal io.ReadWriter) *screen {
	s := &screen{t: t, keys: terminal}
	go func() { _, _ = io.Copy(s, terminal) }()
	t.Cleanup(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if t.Failed() {
			t.Logf("on the screen: %q", s.unread)
		}
	})
	return s
}

func (s *screen) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unread += string(p)
	return len(p), nil
}

// expect types keys, waits for a pattern, and returns its last group.
func (s *screen) expect(keys, pattern string) (group string) {
	s.t.Helper()
	_, err := io.WriteString(s.keys, keys)
	testbed.Must(s.t, err)
	re := regexp.MustCompile(pattern)
	testbed.WaitUntil(s.t, pattern, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		at := re.FindStringSubmatchIndex(s.unread)
		if at != nil {
			group, s.unread = s.unread[at[len(at)-2]:at[len(at)-1]], s.unread[at[1]:]
		}
		return at != nil
	})
	return group
}

func TestTerminal(t *testing.T) {
	testbed.Each(t, func(t *testing.T, fixture *testbed.Fixture) {
		fixture.Set("shell_init_files", `["~/berth-test-init"]`)
		s := fixture.Open("")
		if fixture.Target.Confined { // elsewhere the home directory is the developer's
			_, err := s.Exec(t.Context(), berth.Command{Shell: "setup", Text: `echo 'export EDITOR=mine' >~/berth-test-init`})
			testbed.Must(t, err)
		}
		testbed.Sh(t, s, `cd /etc; X=1; alias a='echo A'; PS1='ready> '; export MANPAGER=chosen`)

		t.Run("berth shell", func(t *testing.T) {
			cmd := fixture.Command("shell")
			tty, err := pty.StartWithAttrs(cmd, &pty.Winsize{Rows: 31, Cols: 101}, &syscall.SysProcAttr{Setsid: true, Setctty: true, Credential: cmd.SysProcAttr.Credential})
			testbed.Must(t, err)
			defer func() { _, _ = cmd.Process.Kill(), tty.Close() }()
			screen := watchScreen(t, tty)
			screen.expect("", "ready> ")
			screen.expect("a $X $PWD $(stty size) $MANPAGER ${GIT_EDITOR-unset}\r", "A 1 /etc 31 101 chosen unset(?s:.*)ready> ")
			if fixture.Target.Confined {
				screen.expect("echo =$EDITOR\r", "=mine(?s:.*)ready> ")
			}
			testbed.Must(t, pty.Setsize(tty, &pty.Winsize{Rows: 40, Cols: 90}))
			screen.expect(`until [ "$(stty size)" = '40 90' ]; do sleep 0.02; done; echo re''sized`+"\r", "resized(?s:.*)ready> ")
			screen.expect("sh -c 'echo sle\"\"eping; exec sleep 600'\r", "sleeping")
			screen.expect("\x1a", "Stopped(?s:.*)ready> ")
			screen.expect("kill -9 %1; wait; sh -c 'echo ag\"\"ain; exec sleep 600'\r", "again")
			screen.expect("\x03", "ready> ")
			screen.expect("echo code $?; X=2; exit 5\r", "code 130")
			_ = cmd.Wait()
			testbed.Equal(t, cmd.ProcessState.ExitCode(), 5)
			testbed.Equal(t, testbed.Sh(t, s, "echo $X $EDITOR"), "1 true\n")
		})
		t.Run("hanging up leaves nothing behind", func(t *testing.T) {
			terminal, err := s.OpenTerminal(t.Context(), berth.TerminalOptions{Term: "no-such-terminal"})
			testbed.Must(t, err)
			screen := watchScreen(t, terminal)
			screen.expect("", "ready> ")
			pids := screen.expect(`sh -c "echo \$TERM $$ \$\$; exec sleep 600"`+"\r", `xterm-256color (\d+ \d+)\r`)
			testbed.Must(t, terminal.Close())
			for pid := range strings.FieldsSeq(pids) {
				testbed.WaitUntil(t, "the end of "+pid, func() bool { return !pidAlive(t, s, pid) })
			}
		})
		t.Run("a command", func(t *testing.T) {
			terminal, err := s.OpenTerminal(t.Context(), berth.TerminalOptions{Text: "stty size; pwd; exit 3", Workdir: "/"})
			testbed.Must(t, err)
			shown, err := io.ReadAll(terminal)
			code, failure := terminal.Wait()
			testbed.Must(t, errors.Join(err, failure, terminal.Close()))
			testbed.Equal(t, string(shown), "24 80\r\n/\r\n")
			testbed.Equal(t, code, 3)
		})
		t.Run("bad requests", func(t *testing.T) {
			_, err := s.OpenTerminal(t.Context(), berth.TerminalOptions{Workdir: "/no/such"})
			testbed.Equal(t, errors.Is(err, berth.ErrNotFound), true)
			testbed.Contains(t, fixture.Berth("shell").Stderr, "stdin is not a terminal")
		})
		t.Run("a stop is not an exit code", func(t *testing.T) {
			terminal, err := s.OpenTerminal(t.Context(), berth.TerminalOptions{})
			testbed.Must(t, err)
			defer func() { _ = terminal.Close() }()
			watchScreen(t, terminal).expect("", "ready> ")
			var command errgroup.Group
			started, stdout := io.Pipe()
			command.Go(func() error {
				defer func() { _ = stdout.Close() }()
				res, err := s.Exec(t.Context(), berth.Command{Text: "echo; sleep 600", Stdout: stdout})
				return cmp.Or(err, fmt.Errorf("%d %v", res.ExitCode, res.Notices))
			})
			testbed.Must(t, getError(started.Read(make([]byte, 1))))
			go func() { _, _ = io.Copy(io.Discard, started) }()
			fixture.OK("stop")
			for _, err := range []error{getError(terminal.Wait()), command.Wait()} {
				// The guest may be gone before it has said why.
				if !errors.Is(err, berth.ErrConnectionLost) && !strings.Contains(fmt.Sprint(err), "was stopped") {
					t.Errorf("got %v", err)
				}
			}
		})
	})
}
