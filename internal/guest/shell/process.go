package shell

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/guest/proc"
)

const (
	// gracePeriod is the time between SIGTERM and SIGKILL.
	gracePeriod = time.Second
	// maxListing bounds the state that a checkpoint holds.
	maxListing = 64 << 20
	// maxReport is above the length of a status with every option of bash.
	maxReport = 512
)

// process is one live shell. It has no driver loop for a command to escape: it
// reads top-level lines from its stdin, and reports on its stdout. Its stderr is
// the state file, where it lists its state. A command
// sees none of the three, because each is redirected for as long as it runs.
type process struct {
	dialect   dialect
	fifos     *fifos
	child     *proc.Child
	script    *os.File
	status    *os.File
	stateFile *os.File
	reports   chan string
	closed    chan struct{}

	stdout, stderr *outputPipe
	exit           exitListing
	// mayListLocals means that an exit listing could pass a function's locals off as globals.
	mayListLocals bool
	// restored means that the shell has been given a state.
	restored bool
	// missedCwd means that the shell could not enter its state's cwd when it started.
	missedCwd bool
	// cwdID caches the shell's working directory, which is slow to read from /proc. It is zero after a step that may have changed that.
	cwdID fileID
}

// spawnForRestore starts a shell that has only LANG, which ensureProcess unsets. So it loads its usual locale before it has a state.
func (m *Manager) spawnForRestore() (*process, error) {
	return m.spawnProcess(false, append(m.listPassthroughEnv(), "LANG="+m.getenv("LANG")))
}

func (m *Manager) spawnProcess(login bool, env []string) (*process, error) {
	stateFile, err := newStateFile(m.Scratch)
	if err != nil {
		return nil, err
	}
	p := &process{dialect: m.dialect, fifos: &m.fifos, stateFile: stateFile, reports: make(chan string), closed: make(chan struct{})}
	stdin, script, err1 := os.Pipe()
	status, stdout, err2 := os.Pipe()
	p.script, p.status = script, status
	defer func() { _, _ = stdin.Close(), stdout.Close() }()
	_, err3 := unix.FcntlInt(stateFile.Fd(), unix.F_SETFL, unix.O_APPEND)
	if err = errors.Join(err1, err2, err3); err == nil {
		path, args := m.dialect.buildCommand(login)
		files := []*os.File{stdin, stdout, stateFile}
		p.child, err = m.Procs.Start(proc.Spec{Path: path, Args: args, Env: env, Dir: "/", Files: files, WaitsForInput: true})
	}
	if err != nil {
		p.close()
		return nil, err
	}
	go p.readReports()
	return p, nil
}

// readReports splits the status pipe at NULs. Traps may add text of their own.
func (p *process) readReports() {
	r := bufio.NewReaderSize(p.status, maxReport)
	for {
		report, err := r.ReadSlice(0)
		if errors.Is(err, bufio.ErrBufferFull) {
			continue
		}
		if err != nil {
			return
		}
		select {
		case p.reports <- string(report[:len(report)-1]):
		case <-p.closed:
			return
		}
	}
}

// close stops the shell, but not its background children.
func (p *process) close() {
	if p.child != nil {
		p.child.Signal(unix.SIGKILL)
	}
	close(p.closed)
	_, _, _ = p.script.Close(), p.status.Close(), p.stateFile.Close()
	p.stdout.closeWhenDrained()
	p.stderr.closeWhenDrained()
	p.exit.pipe.closeWhenDrained()
}

// sendAndWait sends a line, and waits for the report that starts with nonce.
func (p *process) sendAndWait(ctx context.Context, scope *proc.Scope, line, nonce string) stepResult {
	// A shell that has died or stopped fails the write; the wait below tells which.
	stop := context.AfterFunc(ctx, func() { _ = p.script.SetWriteDeadline(time.Now()) })
	_, _ = p.script.WriteString(line)
	proc.ReserveThreads() // during the first line, which is a login or a restore
	reports := p.reports
	if !stop() {
		reports = nil // the deadline would fail every later write, so even a shell that has answered is unusable
	}
	for {
		select {
		case report := <-reports:
			if status, isStatusReport := strings.CutPrefix(report, nonce); isStatusReport {
				codeText, options, _ := strings.Cut(status, ":")
				code, _ := strconv.Atoi(codeText)
				return stepResult{code: code, options: options}
			}
		case <-p.child.Done():
			return stepResult{code: p.child.ExitCode(), unusable: true}
		case <-ctx.Done():
			scope.Terminate(gracePeriod)
			return stepResult{unusable: true, interrupted: true}
		}
	}
}

// readListing empties the state file and returns the sections between its NULs.
func (p *process) readListing() []string {
	defer func() { _ = p.stateFile.Truncate(0) }()
	size, err := p.stateFile.Seek(0, io.SeekEnd)
	if err != nil || size > maxListing {
		return nil
	}
	text := make([]byte, size)
	if _, err := p.stateFile.ReadAt(text, 0); err != nil {
		return nil
	}
	return splitSections(string(text))
}

// splitSections returns the texts between the NULs of a listing.
func splitSections(listing string) []string {
	sections := strings.Split(listing, "\x00")
	return sections[1:max(1, len(sections)-1)]
}
