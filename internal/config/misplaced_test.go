package config

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestMisplacedSettingsAreErrors(t *testing.T) {
	for _, c := range []struct{ yaml, dotenv, location, hint string }{
		{"terminal:\n  timeout: 5\nnetwork: none\n", "", "config.yaml:3", "terminal.network"},
		{"terminal:\n  network: open\nnetwork: none\n", "", "config.yaml:3", "terminal.network"},
		{"network: off\n", "", "config.yaml:1", "terminal.network"},
		{"netwrok: none\n", "", "config.yaml:1", "terminal.network"},
		{"terminal.network: none\n", "", "config.yaml:1", "terminal.network"},
		{"TERMINAL_NETWORK: none\n", "", "config.yaml:1", "terminal.network"},
		{"backend: ssh\n", "", "config.yaml:1", "terminal.backend"},
		{"\ncontainer_memory: 64m\n", "", "config.yaml:2", "terminal.container_memory"},
		{"network_allow:\n  - example.com\n", "", "config.yaml:1", "terminal.network_allow"},
		{"max_in_progress: 1\n", "", "config.yaml:1", "kanban.max_in_progress"},
		{"network:\n  allow: [example.com]\n", "", "config.yaml:2", "terminal.network_allow"},
		{"network:\n  mode: none\n", "", "config.yaml:2", "terminal.network"},
		{"Terminal:\n  network: none\n", "", "config.yaml:1", "`terminal:`"},
		{"# settings\ntermnal:\n  network: none\n", "", "config.yaml:2", "`terminal:`"},
		{"temrinal:\n  timeout: 5\n", "", "config.yaml:1", "`terminal:`"},
		{"kanabn:\n  max_spawn: 1\n", "", "config.yaml:1", "`kanban:`"},
		{"workers:\n  command: agent\n", "", "config.yaml:1", "`worker:`"},
		{"terminal:\n  netwrok: none\n", "", "config.yaml:2", "terminal.network"},
		{"terminal:\n  Network: none\n", "", "config.yaml:2", "terminal.network"},
		{"terminal:\n  network_mode: none\n", "", "config.yaml:2", "terminal.network"},
		{"terminal:\n  allow_network: false\n", "", "config.yaml:2", "terminal.network"},
		{"terminal:\n  networkAllow:\n    - example.com\n", "", "config.yaml:2", "terminal.network_allow"},
		{"terminal:\n  container-memory: 1g\n", "", "config.yaml:2", "terminal.container_memory"},
		{"terminal:\n  memory: 1g\n", "", "config.yaml:2", "terminal.container_memory"},
		{"terminal:\n  timezone: Asia/Tokyo\n", "", "config.yaml:2", "`timezone:` at the top level"},
		{"terminal:\n  timout: 1\n", "", "config.yaml:2", "terminal.timeout"},
		{"terminal:\n  docker:\n    network: none\n", "", "config.yaml:3", "terminal.network"},
		{"terminal:\n  docker_env:\n    A: b\n    network: none\n", "", "config.yaml:4", "terminal.network"},
		{"base: &b {netwrok: none}\nterminal:\n  <<: *b\n", "", "config.yaml:1", "terminal.network"},
		{"kanban:\n  max_spawn: 1\n  network: none\n", "", "config.yaml:3", "terminal.network"},
		{"display:\n  compact: true\n  docker_network: false\n", "", "config.yaml:3", "terminal.docker_network"},
		{"sandbox:\n  network: none\n", "", "config.yaml:2", "terminal.network"},
		{"model:\n  terminal:\n    network: none\n", "", "config.yaml:3", "terminal.network"},
		{"", "A=1\nTERMINAL_NETWROK=none\n", ".env:2", "TERMINAL_NETWORK"},
		{"", "terminal_network=none\n", ".env:1", "TERMINAL_NETWORK"},
		{"", "TERMNAL_CONTAINER_MEMORY=1g\n", ".env:1", "TERMINAL_CONTAINER_MEMORY"},
	} {
		_, err := loadConfig(t, c.yaml, c.dotenv)
		if !errors.Is(err, ErrSetting) || !strings.Contains(err.Error(), c.location+": ") || !strings.Contains(err.Error(), c.hint) {
			t.Errorf("%q: got %v, expected an error with %s and %s", c.yaml+c.dotenv, err, c.location, c.hint)
		}
	}
}

func TestMisspeltEnvironmentVariableIsAnError(t *testing.T) {
	t.Setenv("TERMINAL_NETWROK", "none")
	if _, err := loadConfig(t, "", ""); !errors.Is(err, ErrSetting) || !strings.Contains(err.Error(), "TERMINAL_NETWORK") {
		t.Errorf("got %v", err)
	}
}

func TestMisnamedFileIsAnError(t *testing.T) {
	home := Home{t.TempDir(), DefaultProfile}
	if err := os.WriteFile(filepath.Join(home.Dir(), "config.yml"), []byte("terminal: {network: none}"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Load(home); !errors.Is(err, ErrSetting) || !strings.Contains(err.Error(), "config.yml") {
		t.Errorf("got %v", err)
	}
}

// sharedConfig has the entries of Hermes' and other programs that resemble Berth's keys.
const sharedConfig = `_config_version: 33
timezone: Asia/Tokyo
worktree: true
command_allowlist: [rm]
network: {force_ipv4: false}
timeouts: {terminal: 5}
memory: {memory_enabled: true}
web: {backend: firecrawl}
browser: {backend: local, command_timeout: 30}
code_execution: {timeout: 300}
wallet: {network: mainnet}
mcp_servers:
  terminal: {command: berth, timeout: 60, env: {TERMINAL_NETWORK: none}}
  docker_network: {command: other, network: none}
defaults: &defaults {network: none, container_cpu: 4}
terminal:
  <<: *defaults
  container_cpu: 2
  modal_mode: auto
  font_family: ""
  env_passthrough: [A]
  docker_shm_size: 1g
  docker_env: {NETWORK: none, timeout: 5}
`

func TestOtherProgramsSettingsLoad(t *testing.T) {
	t.Setenv("TERMINAL_EMULATOR", "JetBrains-JediTerm")
	t.Setenv("TERMINAL_CMD", "xterm")
	c, err := loadConfig(t, sharedConfig, "NETWORK=none\nTERMINAL_MODAL_MODE=auto\nTERMINAL_LOCAL_MEMORY_MAX_MB=1\nTERMINAL_ENV=docker\n")
	if err != nil {
		t.Fatal(err)
	}
	if len(c.Warnings) > 0 || c.Network() != NetworkNone || c.Terminal.CPU != 2 {
		t.Errorf("warnings %q, network %s, cpu %v", c.Warnings, c.Network(), c.Terminal.CPU)
	}
}
