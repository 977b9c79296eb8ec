package dispatch

import (
	"os"
	"strings"
	"testing"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/kanban"
)

func writeConfig(t *testing.T, root, profileName, text string) {
	t.Helper()
	home := config.Home{Root: root, Profile: profileName}
	panicOnError(t, os.MkdirAll(home.Dir(), 0o700))
	panicOnError(t, os.WriteFile(home.ConfigPath(), []byte(text), 0o600))
}

func TestProfilesShareOnePolicy(t *testing.T) {
	root := t.TempDir()
	writeConfig(t, root, "default", "kanban: {dispatch_in_gateway: false, max_in_progress: 4, failure_limit: 9, cooldown_seconds: 7}")
	writeConfig(t, root, "a", "kanban: {max_in_progress: 6, max_spawn: 0, failure_limit: 5, review_dispatch: false}")
	writeConfig(t, root, "b", "kanban: {max_in_progress_per_profile: 1, max_spawn: 3, failure_limit: 3, orchestrator_profile: a}")
	var cache settingsCache
	settings, err := cache.load(root)
	panicOnError(t, err)
	expected := newPolicy(config.LoadDefaults(config.Home{}).Kanban)
	expected.MaxInProgress = 4
	expected.MaxPerProfile = 1
	expected.MaxPerBoard = 3
	expected.FailureLimit = 5
	expected.CooldownSeconds = 7
	expected.ReviewDispatch = false
	expected.OrchestratorProfile = "a"
	if settings.policy != expected {
		t.Errorf("got      %+v\nexpected %+v", settings.policy, expected)
	}
	if warnings := settings.listWarnings(); len(warnings) != 2 || !strings.Contains(warnings[0], "the value 6 in profile a") {
		t.Errorf("got the warnings %q", warnings)
	}

	writeConfig(t, root, "b", "kanban: [")
	settings, err = cache.load(root)
	panicOnError(t, err)
	if settings.policy != expected || settings.profiles["b"].errorText == "" {
		t.Errorf("after a syntax error: got %+v", settings)
	}

	panicOnError(t, os.RemoveAll(config.Home{Root: root, Profile: "b"}.Dir()))
	settings, err = cache.load(root)
	panicOnError(t, err)
	if settings.policy.MaxPerProfile != 0 {
		t.Errorf("a deleted profile's cap still applies: %+v", settings.policy)
	}
}

func TestExplainWaiting(t *testing.T) {
	board := openBoard(t)
	writeConfig(t, board.Root, "default", "kanban: {max_in_progress_per_profile: 1}")
	writeConfig(t, board.Root, "busy", "")
	running, err := board.Create(t.Context(), kanban.Draft{Title: "running", Assignee: "busy"})
	panicOnError(t, err)
	_, err = board.Claim(t.Context(), running.ID, kanban.Claim{})
	panicOnError(t, err)
	for expected, draft := range map[string]kanban.Draft{
		"has no assignee":                                   {},
		"absent: there is no such profile":                  {Assignee: "absent"},
		"the profile has no worker.command or worker.agent": {Assignee: "default"},
		"busy has 1 running":                                {Assignee: "busy", Command: "true"},
		"waits for its parent " + running.ID:                {Assignee: "default", Command: "true", Parents: []string{running.ID}},
		"a person to unblock it":                            {Status: kanban.Blocked},
		"a person to take it out of triage":                 {Status: kanban.Triage},
		"no gateway is dispatching":                         {Assignee: "default", Command: "true"},
	} {
		draft.Title = "task"
		task, err := board.Create(t.Context(), draft)
		panicOnError(t, err)
		detail, err := ShowTask(t.Context(), board, task.ID)
		panicOnError(t, err)
		if !strings.Contains(detail.WaitingReason, expected) {
			t.Errorf("got %q, expected %q", detail.WaitingReason, expected)
		}
	}
}
