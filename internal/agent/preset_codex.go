package agent

import "cmp"

const (
	// codexOutputTokenLimit holds a full-size result. Codex otherwise allows about 10,000 bytes for a model that it does not know.
	codexOutputTokenLimit = 10_000
	// codexProviderID names the provider that Berth defines.
	codexProviderID = "berth"
)

// codexTools are the features that act on the machine where Codex runs.
var codexTools = []string{"shell_tool", "unified_exec", "view_image"}

var openAIProvider = provider{
	keyVariables: []string{"CODEX_API_KEY", "OPENAI_API_KEY"}, urlVariable: "OPENAI_BASE_URL", defaultHost: "api.openai.com:443",
}

var codex = Preset{
	Name: "codex", Title: "Codex", npmPackage: "@openai/codex", packageMarker: "codex-package.json",
	configDir: ".codex", configVariable: "CODEX_HOME",
	userFiles:     []string{"AGENTS.md", "AGENTS.override.md", "prompts", "skills"},
	homeFiles:     []string{".agents/skills"},
	settingsFiles: []string{"config.toml"},
	settingKeys: []string{
		"analytics", "developer_instructions", "hide_agent_reasoning", "model", "model_context_window", "model_reasoning_effort",
		"model_reasoning_summary", "model_verbosity", "notice", "personality", "project_doc_fallback_filenames", "project_doc_max_bytes",
		"review_model", "service_tier", "tui", "web_search",
	},
	hosts:         []string{"api.openai.com:443", "auth.openai.com:443", "chatgpt.com:443"},
	providers:     []provider{openAIProvider},
	findProviders: findCodexProviders,
	login: login{
		fileName: "auth.json", marker: "{", dir: ".codex", instructions: "run `berth run codex -- login --device-auth`",
	},
	continueArgs: []string{"resume --last"},
	configure:    configureCodex,
	RecipeFile:   ".codex/config.toml",
	BuildRecipe:  buildCodexRecipe,
}

func findCodexProviders(host *hostSettings) []provider {
	id := getString(host.settings, "model_provider")
	custom := getTable(host.settings, "model_providers", id)
	if custom == nil {
		api := openAIProvider
		api.baseURL = getString(host.settings, "openai_base_url")
		// Beside tokens, the key belongs to the host's login.
		if auth, err := readSettings(host.locateFile("auth.json")); err == nil && auth["tokens"] == nil {
			api.key = getString(auth, "OPENAI_API_KEY")
		}
		return []provider{api}
	}
	api := provider{
		id: id, settings: selectKeys(custom, "name", "query_params", "requires_openai_auth", "supports_websockets", "wire_api"),
		keyVariables: []string{cmp.Or(getString(custom, "env_key"), formatKeyVariable(id))},
		key:          getString(custom, "experimental_bearer_token"),
		baseURL:      getString(custom, "base_url"), defaultHost: openAIProvider.defaultHost,
		ignoresLogin: custom["requires_openai_auth"] != true,
	}
	if !api.ignoresLogin {
		api.keyVariables = openAIProvider.keyVariables
	}
	return []provider{api}
}

func configureCodex(l *launch) {
	settings := l.userSettings
	settings["approval_policy"] = "never"
	settings["sandbox_mode"] = "danger-full-access"
	settings["check_for_update_on_startup"] = false
	settings["cli_auth_credentials_store"] = "file"
	settings["features"] = Table{"daemon_auto_start": false} // a daemon would outlive the run, with that run's variables
	trustedProjects := Table{}
	for _, dir := range l.projectDirs {
		trustedProjects[dir] = Table{"trust_level": "trusted"}
	}
	settings["projects"] = trustedProjects
	configureCodexProvider(settings, l.endpoints[0])

	servers := Table{mcpServerName: nil}
	if len(l.MCPCommand) > 0 {
		servers[mcpServerName] = Table{
			"command": l.MCPCommand[0], "args": l.MCPCommand[1:], "required": true, "omit_tools_from": []string{"code_mode", "deferred"},
			"default_tools_approval_mode": "approve",
		}
	}
	settings["mcp_servers"] = servers
	l.files = []SettingsFile{{".codex/config.toml", settings}}

	l.args = []string{"--dangerously-bypass-approvals-and-sandbox"} // which wins over the project's own settings

	// The allowlist would refuse the plugin catalog on GitHub and the metrics host at each start, with a notice for each.
	if l.hasAllowlist {
		l.args = append(l.args, "--config=features.plugins=false", "--config=analytics.enabled=false")
	}
	if l.hasRecipe {
		l.args = append(l.args, "--config=mcp_servers.berth.enabled=false")
		for _, feature := range codexTools {
			l.args = append(l.args, "--enable="+feature)
		}
	}
	if l.IsUnattended {
		l.runArgs = []string{"exec", "--skip-git-repo-check"}
	}
}

// configureCodexProvider selects the API. The built-in provider takes a key from the environment only under `codex exec`.
func configureCodexProvider(settings Table, api endpoint) {
	settings["model_provider"] = nil
	settings["openai_base_url"] = nil
	if api.keyVariable == "" && api.settings == nil {
		if api.baseURL != "" {
			settings["openai_base_url"] = api.baseURL
		}
		return
	}
	entry := Table{"name": "OpenAI", "env_key": nil, "base_url": cmp.Or(api.baseURL, "https://api.openai.com/v1")}
	mergeSettings(entry, api.settings)
	if api.keyVariable != "" {
		entry["env_key"] = api.keyVariable
		entry["requires_openai_auth"] = nil
	}
	// Codex lists a provider's sessions only, so the id stays the same.
	settings["model_provider"] = codexProviderID
	settings["model_providers"] = Table{codexProviderID: replacement(entry)}
}

func buildCodexRecipe(server MCPServer) Recipe {
	limits := Table{}
	for _, name := range server.Tools {
		limits[name] = Table{"output_token_limit": int64(codexOutputTokenLimit)}
	}
	features := Table{}
	for _, name := range codexTools {
		features[name] = false
	}
	entry := Table{
		"command": server.Command, "args": server.Args, "env_vars": server.Variables, "tool_timeout_sec": server.CallTimeoutSeconds,
		// Codex otherwise starts a turn without a slow server, and hides its tools and instructions behind a search.
		// In code mode it prints a result twice, as content and as structured content, and truncates the sum.
		"required": true, "omit_tools_from": []string{"code_mode", "deferred"}, "tools": limits,
	}
	return Recipe{Note: "Codex reads this file only once you trust the project; /mcp shows the server", Files: []SettingsFile{
		{".codex/config.toml", Table{"sandbox_mode": "read-only", "features": features, "mcp_servers": Table{"berth": entry}}},
	}}
}
