package manager

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/agent"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/humanize"
	"github.com/berth/berth/internal/sandbox"
	"github.com/berth/berth/internal/shellword"
)

// runShell is the shell from which a program starts. No run changes its state.
const runShell = "berth-run"

// RunRequest describes an agent or another program that is to run inside a sandbox.
type RunRequest struct {
	// Agent is the name of a preset. Without one, Args starts with the program.
	Agent string
	Args  []string
	// HasTerminal means that the caller can attach to a terminal.
	HasTerminal bool
	// SkipsSync leaves a copied project as it is.
	SkipsSync bool
}

// Run is a prepared RunRequest. Its Sandbox must be closed.
type Run struct {
	Sandbox *berth.Sandbox
	// DetachedJobID, if set, is the same agent, still running. The caller attaches to it, and Command is empty.
	DetachedJobID string
	Command       berth.Command
	Notices       []string
}

// PrepareRun opens the sandbox that options select, updates its copy of the project, and returns what to start.
func PrepareRun(ctx context.Context, options berth.Options, request RunRequest) (run Run, err error) {
	_, findErr := berth.Find(berth.Options(withoutWarnings(options))) // it opens nothing
	isNew := errors.Is(findErr, berth.ErrNoSandbox)
	if !isNew && !request.SkipsSync {
		if err := syncNewIncludes(ctx, options); err != nil {
			return Run{}, err
		}
	}
	var opened *berth.Agent
	if request.Agent == "" {
		run.Sandbox, err = berth.Open(ctx, options)
	} else if opened, err = berth.OpenAgent(ctx, options, request.Agent); err == nil {
		run.Sandbox = opened.Sandbox
	}
	driftErr, isDrift := errors.AsType[*sandbox.DriftError](err)
	if isDrift && request.Agent != "" && slices.Contains(driftErr.Keys, config.KeyVolumes) {
		err = fmt.Errorf("the first run of %s in a sandbox adds volumes for its program and login: %w", request.Agent, err)
	}
	if errors.Is(err, berth.ErrDrift) {
		err = fmt.Errorf("%w; or pass --task NAME for a separate sandbox", err)
	}
	if err != nil {
		return Run{}, err
	}
	if err := run.prepareCommand(ctx, options, request, opened); err != nil {
		err = errors.Join(err, run.Sandbox.Close())
		if isNew { // it is not removed, since the remedy for a missing agent may be to install one in it
			err = errors.Join(err, stopIfIdle(context.WithoutCancel(ctx), options))
		}
		return Run{}, err
	}
	return run, nil
}

// syncNewIncludes adds the files of options.Include to an existing copy that lacks one of those patterns, which Open would reject.
func syncNewIncludes(ctx context.Context, options berth.Options) error {
	if len(options.Include) == 0 {
		return nil
	}
	layout, _ := sandbox.ReadLayout(sandbox.Options(options)) // Open reports a failure
	project := layout.Spec.Copy
	isNew := func(pattern string) bool { return !slices.Contains(project.Include, pattern) }
	if project == nil || !slices.ContainsFunc(options.Include, isNew) {
		return nil
	}
	client, err := berth.Find(berth.Options(withoutWarnings(options)))
	if err != nil {
		return err
	}
	if _, err = client.Sync(ctx, berth.SyncOptions{}); errors.Is(err, berth.ErrMergeConflict) { // the run's own sync reports it
		err = nil
	}
	if options.Warn != nil {
		for _, notice := range client.Notices() {
			options.Warn(notice)
		}
	}
	return errors.Join(err, client.Close())
}

// stopIfIdle stops the sandbox that options select, unless another process has put it to use.
func stopIfIdle(ctx context.Context, options berth.Options) error {
	client, err := sandbox.LoadClient(withoutWarnings(options), sandbox.ExistingOnly)
	if err == nil {
		err = client.Operations().StopIfIdle(ctx)
	}
	if errors.Is(err, berth.ErrNoSandbox) { // closing a private sandbox removes it
		return nil
	}
	return err
}

// prepareCommand takes a nil opened for a program that is no agent.
func (r *Run) prepareCommand(ctx context.Context, options berth.Options, request RunRequest, opened *berth.Agent) error {
	jobs, err := r.Sandbox.Jobs(ctx)
	if err != nil {
		return err
	}
	var runningAgent *agent.Preset
	for _, job := range slices.Backward(jobs) {
		preset := agent.FindPresetOfCommand(job.Command)
		if preset == nil || !job.Running() {
			continue
		}
		isSameConversation := preset.Name == request.Agent && (len(request.Args) == 0 || preset.IsContinuation(request.Args))
		if isSameConversation && job.Attachable && !job.Attached && request.HasTerminal {
			r.DetachedJobID = job.ID
			return nil
		}
		runningAgent = preset
	}
	layout, err := sandbox.ReadLayout(sandbox.Options(options))
	if err != nil {
		return err
	}
	workdir, err := locateWorkdir(options, layout)
	if err != nil {
		return err
	}
	if runningAgent != nil {
		r.Notices = append(r.Notices, runningAgent.Title+" is running in this sandbox too, on the same files; --task NAME selects a separate one")
	} else if layout.Spec.Copy != nil && !request.SkipsSync {
		notices, err := syncCopy(ctx, r.Sandbox, options)
		if err != nil {
			return fmt.Errorf("update the copy of the project (--no-sync skips that): %w", err)
		}
		r.Notices = append(r.Notices, notices...)
	}
	if opened == nil {
		r.Command = berth.Command{Text: "(exec " + shellword.Join(request.Args) + ")", Shell: runShell, Workdir: workdir, Timeout: -1}
		return nil
	}
	r.Command, err = opened.PrepareCommand(ctx, berth.AgentRequest{Args: request.Args, Workdir: workdir})
	return err
}

// locateWorkdir returns the caller's directory in a copied project, relative to where its shells start.
func locateWorkdir(options berth.Options, layout sandbox.Layout) (string, error) {
	project := layout.Spec.Copy
	if project == nil || layout.Settings.Source(config.KeyCwd).Layer >= config.FromSandbox {
		return "", nil
	}
	dir, err := config.RealPath(cmp.Or(options.Dir, "."))
	if err != nil {
		return "", fmt.Errorf("find the current directory: %w", err)
	}
	return filepath.Rel(filepath.Join(project.Dir, project.StartDir), dir)
}

// syncCopy gives the copy the host's newer changes. A conflict leaves the copy as it is, and is only a notice.
func syncCopy(ctx context.Context, client *berth.Sandbox, options berth.Options) (notices []string, err error) {
	result, err := client.Sync(ctx, berth.SyncOptions{})
	switch {
	case errors.Is(err, berth.ErrMergeConflict):
		return []string{fmt.Sprintf("warning: the copy lacks your newer changes, because %.500v; `berth sync --markers%s` merges them",
			err, FormatSelectorFlags(options))}, nil
	case err == nil && len(result.Changes) > 0:
		return []string{"updated " + humanize.FormatCount(len(result.Changes), "file") + " in the copy from your project"}, nil
	}
	return nil, err
}

// SyncIdleCopy gives a copied project the host's newer changes, unless an agent is running in the sandbox. A failure is only a notice.
func SyncIdleCopy(ctx context.Context, client *berth.Sandbox, options berth.Options) (notices []string) {
	jobs, err := client.Jobs(ctx)
	isAgent := func(job berth.Job) bool { return job.Running() && agent.FindPresetOfCommand(job.Command) != nil }
	if err == nil && !slices.ContainsFunc(jobs, isAgent) {
		notices, err = syncCopy(ctx, client, options)
	}
	if err != nil {
		return []string{fmt.Sprintf("warning: the copy may lack the project's newer changes: %.500v", err)}
	}
	return notices
}

// FormatSelectorFlags is sandbox.FormatSelectorFlags.
func FormatSelectorFlags(options berth.Options) string {
	return sandbox.FormatSelectorFlags(sandbox.Options(options))
}

// SelectAttachTarget completes options with the task that has a copy of their directory's project, if there is one.
func SelectAttachTarget(options berth.Options) (berth.Options, error) {
	options.AsIs = true // a change of settings must not hide a running job
	selected, err := SelectProjectCopy(options)
	if errors.Is(err, errNoProjectCopy) || options.MountDir {
		return options, nil
	}
	return selected, err
}

// FindAttachableJob returns the latest job with a terminal: a detached one first, then one that is attached, then one that has ended.
func FindAttachableJob(ctx context.Context, client *berth.Sandbox) (berth.Job, error) {
	jobs, err := client.Jobs(ctx)
	if err != nil {
		return berth.Job{}, err
	}
	for _, isCandidate := range []func(berth.Job) bool{
		func(job berth.Job) bool { return job.Running() && !job.Attached }, berth.Job.Running, func(berth.Job) bool { return true },
	} {
		for _, job := range slices.Backward(jobs) {
			if job.Attachable && isCandidate(job) {
				return job, nil
			}
		}
	}
	return berth.Job{}, errors.New("nothing in this sandbox has a terminal to attach to; `berth run` on a terminal starts a program with one")
}

// ListUnappliedChanges returns the changes in the sandbox's copy of the project. hasCopy is false for a sandbox without one.
func ListUnappliedChanges(
	ctx context.Context, client *berth.Sandbox, options berth.Options,
) (changes []berth.ProjectChange, hasCopy bool, err error) {
	layout, err := sandbox.ReadLayout(sandbox.Options(options))
	if err != nil || layout.Spec.Copy == nil {
		return nil, false, err
	}
	changes, err = client.Diff(ctx, berth.DiffOptions{})
	return changes, true, err
}
