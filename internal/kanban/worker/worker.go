// Package worker is what a run of a task does outside the board: its workspace,
// its sandboxes and its job. Every step can be taken again after a crash, and
// then does nothing twice.
package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/sandbox"
)

// lastOutputBytes is how much of a log's end is kept with its run.
const lastOutputBytes = 2000

// Worker is the worker of one run. It must be closed.
type Worker struct {
	Board kanban.Location
	Task  kanban.Task
	Run   kanban.Run
	// Notices say what the user should know of the workspace, after Prepare.
	Notices []string

	config *config.Config
	layout sandbox.Layout
	// sandbox is the task's sandbox. host, on the local backend, holds a profile's worker.command, or what serves its worker.agent.
	sandbox, host *berth.Sandbox
}

// IsCommand reports whether a run is of the task's own command, and not of its profile's worker.
func IsCommand(t kanban.Task, run kanban.Run) bool {
	return t.Command != "" && run.ClaimedFrom == kanban.Ready
}

// SandboxName is the task id, as `berth --task` takes it, of a board task's sandbox.
func SandboxName(board kanban.Location, task string) string {
	if board.Slug == kanban.DefaultBoard {
		return task
	}
	return task + "@" + board.Slug
}

func (w *Worker) getHome() config.Home {
	return config.Home{Root: w.Board.Root, Profile: w.Run.Profile}
}

// getHostDir returns where worker.command starts. It is not the workspace, in which the
// sandbox could leave settings and hooks for the worker's program to run.
func (w *Worker) getHostDir() string { return filepath.Join(w.Board.Dir(), "workers", w.Task.ID) }

// hasMountedWorkspace reports whether the workspace is a directory of the host that the sandbox mounts.
func (w *Worker) hasMountedWorkspace() bool {
	return w.Task.WorkspaceKind == kanban.Dir || w.hasMountedClone()
}

func (w *Worker) getSandboxOptions() berth.Options {
	return berth.Options{
		Home: w.Board.Root, Profile: w.Run.Profile, Task: SandboxName(w.Board, w.Task.ID),
		Dir: w.Board.WorkspaceOf(w.Task), MountDir: w.hasMountedWorkspace(), Settings: getPersistenceSettings(),
	}
}

// getPersistenceSettings are the settings without which a task's sandbox would not outlive its dispatcher.
func getPersistenceSettings() map[string]string {
	return map[string]string{"terminal.docker_persist_across_processes": "true", config.KeyPersistent: "true", config.KeyMountCwd: "false"}
}

func (w *Worker) getHostOptions() berth.Options {
	return berth.Options{
		Home: w.Board.Root, Profile: w.Run.Profile, Task: SandboxName(w.Board, w.Task.ID) + "/worker",
		Dir: w.getHostDir(), Backend: "local", NoConfig: true,
	}
}

func (w *Worker) loadConfig() (err error) {
	if w.config == nil {
		var c *config.Config
		if c, err = config.Load(w.getHome()); err == nil {
			w.config = c
		}
	}
	return err
}

func (w *Worker) loadLayout() (err error) {
	w.layout, err = sandbox.ReadLayout(sandbox.Options(w.getSandboxOptions()))
	return err
}

// getWorkdir is the workspace as the sandbox sees it, after loadLayout. It is empty where sandboxes
// share a machine's file system, since those start in their workspace anyway.
func (w *Worker) getWorkdir() string {
	if w.layout.SharedFileSystem {
		return ""
	}
	return backend.Workspace
}

// Prepare makes the workspace and the sandboxes. It starts no job, and changes no files of a worker that may have started.
func (w *Worker) Prepare(ctx context.Context, history History) error {
	w.Close()
	w.Notices = nil
	if err := w.loadConfig(); err != nil {
		return err
	}
	if err := w.validateWorker(); err != nil {
		return err
	}
	if err := w.makeWorkspace(); err != nil {
		return err
	}
	if err := w.forkSnapshot(ctx); err != nil {
		return err
	}
	if err := w.loadLayout(); err != nil {
		return err
	}
	if err := w.makeScratch(); err != nil {
		return err
	}
	var group errgroup.Group
	if !IsCommand(w.Task, w.Run) {
		group.Go(func() error { return w.openHost(ctx) })
	}
	group.Go(func() error { return w.prepareSandbox(ctx, history) })
	return group.Wait()
}

func (w *Worker) openSandbox(ctx context.Context) (err error) {
	if w.hasAgent() {
		return w.openAgentSandbox(ctx, w.getCreationOptions())
	}
	w.sandbox, err = berth.Open(ctx, w.getCreationOptions())
	return err
}

// getCreationOptions returns the options that create the task's sandbox if it has none.
func (w *Worker) getCreationOptions() berth.Options {
	options := w.getSandboxOptions()
	options.Cwd = cmp.Or(w.getWorkdir(), ".")
	options.Image = w.Task.Image
	return options
}

// prepareSandbox opens the task's sandbox, and fills its workspace.
func (w *Worker) prepareSandbox(ctx context.Context, history History) error {
	if err := w.openSandbox(ctx); err != nil || w.Run.Worker != kanban.WorkerPending {
		return err
	}
	if previous := history.PreviousProfile; !w.hasMountedWorkspace() && previous != "" && previous != w.Run.Profile {
		if err := w.copyWorkspaceFrom(ctx, previous); err != nil {
			return fmt.Errorf("cannot copy the workspace from profile %s: %w", previous, err)
		}
	}
	if w.Task.WorkspaceKind == kanban.Worktree {
		return w.prepareCheckout(ctx, history)
	}
	return nil
}

func (w *Worker) openHost(ctx context.Context) (err error) {
	if err := os.MkdirAll(w.getHostDir(), 0o700); err != nil {
		return err
	}
	o := w.getHostOptions()
	o.Settings = map[string]string{"terminal.home_mode": w.getHomeMode()}
	if w.host, err = berth.Open(ctx, o); err == nil {
		_, err = w.host.Run(ctx, ":") // so that its shell logs in while the sandbox starts
	}
	return err
}

func (w *Worker) getJobKey() string { return fmt.Sprint("run-", w.Run.ID) }

// Start starts the job after Prepare, or returns the one that this run has already.
func (w *Worker) Start(ctx context.Context, taskContext string, reportSettings ReportSettings) (berth.Job, error) {
	spec := berth.JobSpec{Key: w.getJobKey(), Timeout: time.Duration(w.Task.MaxRuntimeSeconds) * time.Second}
	if IsCommand(w.Task, w.Run) {
		spec.Text = w.Task.Command
		spec.Workdir = w.getWorkdir()
		spec.Env = w.buildTaskVariables()
		spec.Stdin = []byte{}
		return w.sandbox.StartJob(ctx, spec)
	}
	prompt, err := w.buildPrompt(taskContext)
	if err == nil {
		spec.Env, err = w.buildHostVariables(reportSettings)
	}
	if err != nil {
		return berth.Job{}, err
	}
	spec.Text = w.getHostCommand()
	spec.Stdin = []byte(prompt)
	return w.host.StartJob(ctx, spec)
}

// findSandbox attaches to a sandbox that exists, or returns berth.ErrNoSandbox.
func (w *Worker) findSandbox(client **berth.Sandbox, o berth.Options) (*berth.Sandbox, error) {
	if *client != nil {
		return *client, nil
	}
	o.AsIs = true // a change of settings must not hide a running job
	err := w.withResolvableOptions(o, func() (err error) { *client, err = berth.Find(o); return err })
	return *client, err
}

// withResolvableOptions runs fn, which names a sandbox, even if its profile or its mounted directory has been deleted.
func (w *Worker) withResolvableOptions(o berth.Options, fn func() error) error {
	if _, err := os.Stat(w.getHome().Dir()); errors.Is(err, fs.ErrNotExist) {
		return berth.ErrNoSandbox
	}
	if !o.MountDir {
		return fn()
	}
	info, err := os.Stat(o.Dir)
	switch {
	case errors.Is(err, fs.ErrNotExist) && os.MkdirAll(o.Dir, 0o700) == nil:
		defer func() { _ = os.Remove(o.Dir) }()
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || err == nil && !info.IsDir():
		return berth.ErrNoSandbox
	}
	if err = fn(); extractMountError(err) != nil { // no sandbox can have been made on it
		return berth.ErrNoSandbox
	}
	return err
}

// findJobSandbox is the sandbox that has the job.
func (w *Worker) findJobSandbox() (*berth.Sandbox, error) {
	if IsCommand(w.Task, w.Run) {
		return w.findSandbox(&w.sandbox, w.getSandboxOptions())
	}
	return w.findSandbox(&w.host, w.getHostOptions())
}

// findJob finds the run's job. If there is none, isSandboxUnavailable is true of the error.
func (w *Worker) findJob(ctx context.Context) (*berth.Sandbox, berth.Job, error) {
	s, err := w.findJobSandbox()
	if err != nil {
		return nil, berth.Job{}, err
	}
	job, err := s.JobByKey(ctx, w.getJobKey())
	return s, job, err
}

// isSandboxUnavailable is also true of a sandbox that has stopped, and cannot start under the present settings.
func isSandboxUnavailable(err error) bool {
	return errors.Is(err, berth.ErrNoSandbox) || errors.Is(err, berth.ErrNotFound) || errors.Is(err, berth.ErrDrift)
}

func ignoreUnavailable(err error) error {
	if isSandboxUnavailable(err) {
		return nil
	}
	return err
}

// QueryStatus returns the worker's status, and changes nothing. An error means that this is not known.
func (w *Worker) QueryStatus(ctx context.Context) (kanban.WorkerStatus, error) {
	s, job, err := w.findJob(ctx)
	if err != nil {
		return kanban.WorkerStatus{Exited: true}, ignoreUnavailable(err)
	}
	status := kanban.WorkerStatus{Exited: !job.Running(), TimedOut: job.TimedOut, OutputBytes: job.LogSize}
	if !status.Exited {
		return status, nil
	}
	if !job.Ended.IsZero() {
		status.ExitedAt = job.Ended.Unix()
	}
	if job.State != berth.JobLost {
		status.ExitCode = &job.ExitCode
	}
	log, err := s.JobLog(ctx, job.ID, -lastOutputBytes, lastOutputBytes)
	text := log.Text
	if _, rest, hasNewline := strings.Cut(strings.TrimSpace(text), "\n"); hasNewline && job.LogSize > lastOutputBytes {
		text = rest // whole lines only
	}
	status.LastOutput = strings.TrimSpace(kanban.SanitizeText(text))
	return status, err
}

// Wait returns when the worker has exited.
func (w *Worker) Wait(ctx context.Context) error {
	s, job, err := w.findJob(ctx)
	if err == nil {
		_, err = s.WaitJob(ctx, job.ID)
	}
	return ignoreUnavailable(err)
}

// Kill kills the worker and all that it started. A sandbox that does not answer is stopped.
func (w *Worker) Kill(ctx context.Context) error {
	const timeout = 15 * time.Second
	killCtx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	s, job, err := w.findJob(killCtx)
	if err == nil {
		_, err = s.KillJob(killCtx, job.ID)
	}
	if err = ignoreUnavailable(err); err != nil && s != nil {
		return ignoreUnavailable(s.Stop(ctx))
	}
	return err
}

// Park kills every process of the run. The task's sandbox keeps its files and packages for the next.
func (w *Worker) Park(ctx context.Context) error {
	return w.releaseSandbox(ctx, func(s *berth.Sandbox) error { return s.Stop(ctx) })
}

// Remove removes the task's sandbox, and keeps its workspace. A fork is only stopped until gc
// purges it, since a sandbox that was created around its kept files would lack the snapshot's packages.
func (w *Worker) Remove(ctx context.Context) error {
	if w.Task.Snapshot != "" {
		return w.Park(ctx)
	}
	return w.releaseSandbox(ctx, func(s *berth.Sandbox) error { return s.Remove(ctx, berth.RemoveOptions{}) })
}

func (w *Worker) releaseSandbox(ctx context.Context, release func(*berth.Sandbox) error) error {
	hostErr := errors.Join(w.purgeSandbox(ctx, w.getHostOptions()), fstree.Remove(w.getHostDir()))
	s, err := w.findSandbox(&w.sandbox, w.getSandboxOptions())
	if err == nil {
		err = release(s)
	}
	return errors.Join(hostErr, ignoreUnavailable(err))
}

func (w *Worker) purgeSandbox(ctx context.Context, o berth.Options) error {
	return ignoreUnavailable(w.withResolvableOptions(o, func() error { return berth.Purge(ctx, o) }))
}

// Close closes the connections. It does nothing to the sandboxes.
func (w *Worker) Close() {
	for _, s := range []**berth.Sandbox{&w.sandbox, &w.host} {
		if *s != nil {
			_ = (*s).Close()
			*s = nil
		}
	}
}
