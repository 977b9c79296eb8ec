package manager

import (
	"strings"

	"github.com/berth/berth/internal/agent"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/wire"
)

// WorkerSetup is who does a profile's tasks, and who could.
type WorkerSetup struct {
	Agent      string               `json:"agent" doc:"The value of worker.agent."`
	HasCommand bool                 `json:"has_command" doc:"worker.command is set."`
	Agents     []agent.Availability `json:"agents"`
}

// WorkerRequest chooses the agent that does a profile's tasks.
type WorkerRequest struct {
	Agent  string `json:"agent" required:"true"`
	APIKey string `json:"api_key" doc:"If set, it is stored in the profile's .env, under the agent's key_variable."`
}

// GetWorkerSetup describes the profile's worker.
func (m *Manager) GetWorkerSetup() (WorkerSetup, error) {
	profile, err := m.LoadSettings()
	if err != nil {
		return WorkerSetup{}, err
	}
	setup := WorkerSetup{Agent: profile.Worker.Agent, HasCommand: profile.Worker.Command != ""}
	for _, preset := range agent.Presets {
		setup.Agents = append(setup.Agents, preset.CheckAvailability(profile))
	}
	return setup, nil
}

// SetWorker sets worker.agent. The key is stored first, since a dispatcher may start the agent at once.
func (m *Manager) SetWorker(request WorkerRequest) error {
	preset, err := agent.FindPreset(request.Agent)
	if err != nil {
		return err
	}
	profile, err := m.LoadSettings()
	if err != nil {
		return err
	}
	if profile.Worker.Command != "" {
		return wire.Errorf(wire.Conflict, "profile %s has a %s; remove it from %s to use an agent",
			m.home.Profile, config.KeyWorkerCommand, m.home.ConfigPath())
	}
	if key := strings.TrimSpace(request.APIKey); key != "" {
		if err := config.AppendDotenv(m.home, preset.GetKeyVariable(), key); err != nil {
			return err
		}
	}
	return config.Set(m.home, config.KeyWorkerAgent, preset.Name)
}
