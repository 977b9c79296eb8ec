package shell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/berth/berth/internal/guest/proc"
	"github.com/berth/berth/internal/shellword"
	"github.com/berth/berth/internal/wire"
)

// Exec answers wire.Exec.
func (m *Manager) Exec(ctx context.Context, req wire.ExecRequest, stream *wire.Stream) (res wire.ExecResult, err error) {
	if err := checkText(req.Text); err != nil {
		return res, err
	}
	if req.Capture > wire.MaxCapture {
		return res, wire.Errorf(wire.TooLarge, "at most %d bytes of output can be captured, not %d", wire.MaxCapture, req.Capture)
	}
	s := step{text: string(req.Text), isScanned: true, listsOnExit: true}
	if req.Stdin {
		s.stdin = stream
	}
	var flush func() *wire.Captured
	s.stdout, flush = m.buildOutputWriter(req, stream.Writer(wire.Data))
	flushStderr := func() *wire.Captured { return nil }
	if !req.Merge {
		s.stderr, flushStderr = m.buildOutputWriter(req, stream.Writer(wire.Stderr))
	}
	var stdout, stderr proc.RecoveringWriter
	if req.Capture > 0 || req.Mask {
		stdout.Output = s.stdout
		s.stdout = &stdout
		if s.stderr != nil {
			stderr.Output = s.stderr
			s.stderr = &stderr
		}
	}
	res, err = m.execStep(ctx, req, s)
	res.Stdout = flush()
	res.Stderr = flushStderr()
	return res, cmp.Or(stdout.PanicErr, stderr.PanicErr, err)
}

// buildOutputWriter returns where one of a command's streams goes, and a function that ends it.
func (m *Manager) buildOutputWriter(req wire.ExecRequest, w io.Writer) (io.Writer, func() *wire.Captured) {
	finish := func() *wire.Captured { return nil }
	if !req.PassDescriptors {
		w = struct{ io.Writer }{w} // not a wire.PipePasser
	}
	if req.Capture > 0 {
		ends := m.Outputs.New(req.Capture, req.Env...)
		w = ends
		finish = ends.Finish
	}
	if !req.Mask {
		return w, finish
	}
	masker := m.Vars.Current().MaskedSet(req.Env...).NewWriter(w)
	return masker, func() *wire.Captured {
		_ = masker.Flush() // fails only if the caller has left
		return finish()
	}
}

// openShellWithin is openShell for a command. If timeout is positive, it bounds the wait for a login, which is subtracted from it.
func (m *Manager) openShellWithin(ctx context.Context, name string, timeout *time.Duration) (*shell, []string, error) {
	if sh, err := m.findShell(name); err == nil && *timeout > 0 && sh.getState() == nil {
		deadline := time.Now().Add(*timeout)
		defer func() { *timeout = time.Until(deadline) }()
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline)
		defer cancel()
	}
	return m.openShell(ctx, name, true)
}

func (m *Manager) execStep(ctx context.Context, req wire.ExecRequest, s step) (res wire.ExecResult, err error) {
	timeout := req.Timeout
	sh, notices, err := m.openShellWithin(ctx, req.Shell, &timeout)
	if errors.Is(err, context.DeadlineExceeded) {
		notice := fmt.Sprintf("the command did not run: the shell's login files were still running at its timeout of %v; "+
			"they continue for up to %v, after which the shell starts without them", req.Timeout, loginTimeout)
		cwd, err := m.WorkingDir(req.Shell)
		return wire.ExecResult{ExitCode: wire.ExitTimeout, TimedOut: true, Cwd: cwd, Notices: []string{notice}}, err
	}
	if err != nil {
		return res, err
	}
	l, saveErr := sh.acquireLease()
	defer m.releaseLease(sh, l)
	if saveErr != nil {
		notices = append(notices, fmt.Sprintf("the shell's state is not saved, and a restart would lose it: %v", saveErr))
	}
	if l.isCopy {
		notices = append(notices, wire.NoticeShellCopy)
	}
	if err := m.ensureProcess(ctx, l); err != nil {
		return res, err
	}
	deletedCwd, err := m.recoverCwd(ctx, l)
	if err != nil {
		return res, err
	}
	notices = append(notices, l.notices...)
	if deletedCwd == "" {
		hookNotices, err := m.runHooks(ctx, l, req.Workdir, req.Timeout)
		if err != nil {
			return res, err
		}
		notices = append(notices, hookNotices...)
	}
	s.scope = m.dialect.scanScope(s.text, l.state)
	cwd := l.state.Cwd
	oldCwd, _ := l.state.lookUpScalar("OLDPWD")
	if req.Workdir != "" {
		if err := m.setStepWorkdir(&s, l.state, req.Workdir); err != nil {
			return res, err
		}
	} else if l.lastCode != 0 && strings.Contains(s.text, "$?") {
		s.before = "(" + m.dialect.getBuiltinPrefix() + "exit " + strconv.Itoa(l.lastCode) + ");"
	}

	limited := ctx
	if req.Timeout > 0 {
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	limitEvents := m.Limits.ReadEvents()
	child := l.live.child
	out, err := m.runWithEnv(limited, l, s, req.Env)
	if err != nil {
		return res, err
	}
	res = wire.ExecResult{ExitCode: out.code, Copy: l.isCopy}
	switch {
	case out.interrupted && errors.Is(limited.Err(), context.DeadlineExceeded):
		res.ExitCode = wire.ExitTimeout
		res.TimedOut = true
	case out.interrupted:
		res.ExitCode = wire.ExitInterrupted
		res.Cancelled = true
	case out.code != 0 && child.IsStopping():
		notices = append(notices, "the sandbox was stopped, which ended this command")
	}
	if req.Workdir != "" && l.state.Cwd != cwd { // the shell ended in the workdir, or the way back has been deleted
		l.state.Cwd = cwd
		deletedCwd = cwd
		l.state.setVariable(variable{Name: "OLDPWD", Values: []string{oldCwd}})
	}
	if deletedCwd != "" {
		notices = append(notices, m.leaveDeletedDir(ctx, l, deletedCwd)...)
	}
	if out.staleNames != nil && !l.isCopy {
		notices = append(notices, "the shell ended in a function with the read-only local variables "+strings.Join(out.staleNames, ", ")+
			", so any global of the same name has its value from before this command")
	}
	if out.state == nil && !l.isCopy {
		notices = append(notices, "the shell ended without saving this command's changes to its directory, variables and functions; "+
			"the shell is in "+l.state.Cwd)
	}
	l.lastCode = res.ExitCode
	l.isReusable = s.scope == captureNothing && deletedCwd == "" && !mayBackground(s.text)
	res.Cwd = l.state.Cwd
	res.Notices = slices.Concat(notices, m.Limits.DescribeEventsSince(limitEvents))
	return res, nil
}

// runStep keeps the lease's state and process in step.
func (l *lease) runStep(ctx context.Context, s step) (stepResult, error) {
	out, err := l.live.runStep(ctx, s, l.state)
	if out.state != nil {
		l.state = out.state
	}
	if out.unusable {
		l.dropProcess()
	}
	return out, err
}

// runInternal runs the guest's own text, which must leave the shell alive.
func (l *lease) runInternal(ctx context.Context, text string, scope captureScope) error {
	out, err := l.runStep(ctx, step{text: text, scope: scope})
	switch {
	case err != nil || !out.unusable:
		return err
	case ctx.Err() != nil:
		return ctx.Err()
	}
	const exitLoaderFailed = 127
	cause := "the sandbox may be out of memory"
	if out.code == exitLoaderFailed {
		cause = "if a command damaged its libraries, run `berth snapshot restore` or `berth reset`"
	}
	return fmt.Errorf("the shell exited with code %d before the command was run; %s", out.code, cause)
}

// ensureProcess gives the lease a live shell that has its state and the current variables.
func (m *Manager) ensureProcess(ctx context.Context, l *lease) (err error) {
	if l.live != nil && l.live.child.HasEnded() {
		l.dropProcess()
	}
	env := m.Vars.Current()
	l.notices = append(l.notices, l.state.describeRebuilt(env)...)
	next, added, unset := l.state.withEnv(env)
	if l.isRestored() && (!added.isEmpty() || unset != nil) {
		var script strings.Builder
		for _, name := range unset {
			script.WriteString(m.dialect.getBuiltinPrefix() + "unset -v " + shellword.Quote(name) + "\n")
		}
		script.WriteString(m.dialect.buildRestoreScript(&state{
			Vars: added.vars, Functions: added.joinFunctions(), Aliases: added.aliases, Umask: next.Umask, Options: next.Options,
		}))
		_ = l.runInternal(ctx, script.String(), captureNothing) // a shell that this ends is replaced below
	}
	l.state = next
	if l.isRestored() {
		return nil
	}

	if l.live == nil {
		if l.live, err = m.spawnForRestore(); err != nil {
			return err
		}
	}
	l.live.restored = true
	if err := l.runInternal(ctx, `\unset LANG;`+m.dialect.buildResetScript(captureAll)+m.buildRestoreScript(next),
		captureNothing); err != nil {
		l.dropProcess()
		return err
	}
	l.live.missedCwd = !isDir(next.Cwd)
	return nil
}
