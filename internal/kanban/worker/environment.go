package worker

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/hostenv"
)

// tagVariable marks the processes of one run, among those of all boards and homes.
const tagVariable = "BERTH_KANBAN_TAG"

func (w *Worker) getProcessTag() string {
	return fmt.Sprintf("%.12x", sha256.Sum256(fmt.Appendln(nil, w.Board.Path(), w.Task.ID, w.Run.ID)))
}

// buildTaskVariables tell a worker of either kind which run it is.
func (w *Worker) buildTaskVariables() map[string]string {
	vars := map[string]string{
		"BERTH_KANBAN_BOARD": w.Board.Slug, "BERTH_KANBAN_TASK": w.Task.ID, "BERTH_KANBAN_RUN_ID": strconv.FormatInt(w.Run.ID, 10),
		"BERTH_KANBAN_BRANCH": w.Task.BranchName, "BERTH_KANBAN_WORKSPACE": w.getWorkdir(), "BERTH_TENANT": w.Task.Tenant,
		"BERTH_KANBAN_MODEL": w.Task.ModelOverride, "BERTH_KANBAN_PROVIDER": w.Task.ProviderOverride,
		"BERTH_KANBAN_SKILLS": strings.Join(w.Task.Skills, ","), tagVariable: w.getProcessTag(),
	}
	if w.layout.IsHostFileSystem() {
		vars["BERTH_KANBAN_WORKSPACE"] = w.Board.WorkspaceOf(w.Task)
	}
	return vars
}

// buildHostVariables are the profile's .env, and what binds any berth that the worker starts to the task's sandbox.
func (w *Worker) buildHostVariables(reportSettings ReportSettings) (map[string]string, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	binding := w.buildTaskVariables()
	text, _ := json.Marshal(reportSettings)
	binding["BERTH_KANBAN_TERMS"] = string(text)
	binding["BERTH_HOME"] = w.Board.Root
	binding["BERTH_PROFILE"] = w.Run.Profile
	binding["BERTH_TASK"] = SandboxName(w.Board, w.Task.ID)
	binding["BERTH_KANBAN_MOUNT"] = ""
	if w.hasMountedWorkspace() {
		binding["BERTH_KANBAN_MOUNT"] = w.Board.WorkspaceOf(w.Task)
	}
	vars := map[string]string{}
	for name, value := range w.config.Dotenv() {
		if config.CheckVariableName(name) == nil {
			vars[name] = value
		}
	}
	// The worker's berth must resolve the same settings as this one. As
	// variables, those of .env would win over config.yaml.
	forced := getPersistenceSettings()
	for _, key := range w.config.Keys() {
		for _, name := range []string{key.Alias, key.Variable()} {
			delete(vars, name)
			if value, set := forced[key.Name]; set && name != "" {
				binding[name] = value
			} else if value := os.Getenv(name); value != "" {
				binding[name] = value
			}
		}
	}
	maps.Copy(vars, w.listAgentVariables())
	maps.Copy(vars, binding)
	names, _ := json.Marshal(slices.Concat(slices.Sorted(maps.Keys(binding)), hostenv.ListServerVariables()))
	entry := map[string]any{"command": self, "args": []string{"mcp"}, "alwaysLoad": true}
	server, _ := json.Marshal(map[string]any{"mcpServers": map[string]any{"berth": entry}})
	vars["BERTH_EXECUTABLE"] = self
	vars["BERTH_MCP_VARIABLES"] = string(names)
	vars["BERTH_MCP_CONFIG"] = string(server)
	return vars, nil
}

// ReportSettings are the dispatcher's settings that a worker's reports go by. They are combined
// from all profiles, so the worker's own may differ.
type ReportSettings struct {
	// Grace is the number of seconds for which a worker may run after its report.
	Grace           int64  `json:"grace"`
	Orchestrator    bool   `json:"orchestrator,omitempty"`
	DefaultAssignee string `json:"default_assignee,omitempty"`
	HoldSubtasks    bool   `json:"hold_subtasks,omitempty"`
}

// Binding is the run that this process was started for.
type Binding struct {
	Task string
	Run  int64
	ReportSettings
}

// ReadBinding reads the binding from the environment. Its Task is empty outside a worker.
func ReadBinding() Binding {
	b := Binding{Task: config.Getenv("KANBAN_TASK"), Grace: 120}
	b.Run, _ = strconv.ParseInt(config.Getenv("KANBAN_RUN_ID"), 10, 64)
	_ = json.Unmarshal([]byte(os.Getenv("BERTH_KANBAN_TERMS")), &b.ReportSettings)
	return b
}

// BindOptions points options that name no task at the worker's sandbox. Its other
// fields come from the environment as usual.
func BindOptions(o *berth.Options) {
	if mount := os.Getenv("BERTH_KANBAN_MOUNT"); mount != "" && o.Task == "" && !o.MountDir && !o.CopyDir {
		o.Dir = mount
		o.MountDir = true
	}
}
