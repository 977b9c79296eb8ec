package worker

import (
	"context"
	"os"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/agent"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/shellword"
)

// hasAgent reports whether the run is done by the profile's worker.agent, inside the task's sandbox. It needs loadConfig.
func (w *Worker) hasAgent() bool { return !IsCommand(w.Task, w.Run) && w.config.Worker.Agent != "" }

// validateWorker rejects a run that needs the profile's worker, unless the profile has exactly one kind.
func (w *Worker) validateWorker() error {
	settings := w.config.Worker
	switch {
	case IsCommand(w.Task, w.Run):
		return nil
	case !settings.IsConfigured():
		return config.Errorf(config.KeyWorkerCommand, "profile %s has none, and no %s", w.Run.Profile, config.KeyWorkerAgent)
	case settings.Agent == "":
		return nil
	case settings.Command != "":
		return config.Errorf(config.KeyWorkerAgent, "profile %s also has %s; remove one of them", w.Run.Profile, config.KeyWorkerCommand)
	}
	if _, err := agent.FindPreset(settings.Agent); err != nil {
		return &config.Error{Key: config.KeyWorkerAgent, Err: err}
	}
	return nil
}

// openAgentSandbox opens the task's sandbox with the agent's mounts and secrets, so that the agent's start need not recreate it.
func (w *Worker) openAgentSandbox(ctx context.Context, options berth.Options) error {
	opened, err := berth.OpenAgent(ctx, options, w.config.Worker.Agent)
	if err == nil {
		w.sandbox = opened.Sandbox
	}
	return err
}

// getHostCommand returns the shell text of the job on the host. For an agent, that job starts it, and serves its tools.
func (w *Worker) getHostCommand() string {
	if w.hasAgent() {
		return `exec "$BERTH_EXECUTABLE" kanban run-agent ` + shellword.Quote(w.config.Worker.Agent)
	}
	return `PATH="$PATH:${BERTH_EXECUTABLE%/*}"` + "\n" + w.config.Worker.Command
}

// getHomeMode returns terminal.home_mode for the job on the host. An agent's program and settings are in the user's real home.
func (w *Worker) getHomeMode() string {
	if w.hasAgent() {
		return "real"
	}
	return w.config.Terminal.HomeMode
}

// listAgentVariables returns this process's variables that select the agent, its API and its key. Only Berth on the host reads them.
func (w *Worker) listAgentVariables() map[string]string {
	variables := map[string]string{}
	preset, err := agent.FindPreset(w.config.Worker.Agent)
	if err != nil {
		return variables
	}
	for _, name := range append(preset.ListVariables(), "PATH") {
		if value := os.Getenv(name); value != "" {
			variables[name] = value
		}
	}
	return variables
}
