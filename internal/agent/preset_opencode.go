package agent

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// openCodeProviders are those for which a key alone is enough. OpenCode itself prefers a provider's login to its variable.
var openCodeProviders = []provider{
	{id: "anthropic", keyVariables: []string{"ANTHROPIC_API_KEY"}, urlVariable: "ANTHROPIC_BASE_URL", defaultHost: "api.anthropic.com:443"},
	{id: "openai", keyVariables: []string{"OPENAI_API_KEY"}, urlVariable: "OPENAI_BASE_URL", defaultHost: "api.openai.com:443"},
	{
		id: "google", keyVariables: []string{"GOOGLE_GENERATIVE_AI_API_KEY", "GEMINI_API_KEY"},
		defaultHost: "generativelanguage.googleapis.com:443",
	},
	{id: "openrouter", keyVariables: []string{"OPENROUTER_API_KEY"}, defaultHost: "openrouter.ai:443"},
	{id: "opencode", keyVariables: []string{"OPENCODE_API_KEY"}, defaultHost: "opencode.ai:443"},
}

var opencode = Preset{
	Name: "opencode", Title: "OpenCode", npmPackage: "opencode-ai",
	configDir: ".config/opencode", configVariable: "XDG_CONFIG_HOME", configSubdir: "opencode",
	userFiles: []string{
		"AGENTS.md", "agent", "agents", "command", "commands", "prompts", "skill", "skills", "themes", "tui.json",
	},
	homeFiles:     []string{".agents/skills"},
	settingsFiles: []string{"config.json", "opencode.json", "opencode.jsonc"},
	settingKeys: []string{
		"default_agent", "disabled_providers", "enabled_providers", "instructions", "model", "share", "small_model", "username",
	},
	hosts: []string{
		"opencode.ai:443", "models.opencode.ai:443", "api.anthropic.com:443", "api.openai.com:443", "auth.openai.com:443", "chatgpt.com:443",
	},
	providers:     openCodeProviders,
	findProviders: findOpenCodeProviders,
	login: login{
		fileName: "auth.json", marker: "type", dir: ".local/share/opencode", instructions: "type /connect",
	},
	continueArgs: []string{"--continue", "-c"},
	configure:    configureOpenCode,
}

func findOpenCodeProviders(host *hostSettings) []provider {
	providers := slices.Clone(openCodeProviders)
	configured := getTable(host.settings, "provider")
	for _, id := range slices.Sorted(maps.Keys(configured)) {
		index := slices.IndexFunc(providers, func(api provider) bool { return api.id == id })
		baseURL := getString(configured, id, "options", "baseURL")
		if name, isReference := parseOpenCodeReference(baseURL); isReference {
			baseURL = host.lookUpVariable(name)
		}
		if index < 0 && baseURL == "" { // its key has no known host
			continue
		}
		if index < 0 {
			index = len(providers)
			providers = append(providers, provider{id: id, keyVariables: []string{formatKeyVariable(id)}})
		}
		api := &providers[index]
		api.baseURL = baseURL
		api.settings = selectKeys(getTable(configured, id), "models", "name", "npm")
		key := getString(configured, id, "options", "apiKey")
		if name, isReference := parseOpenCodeReference(key); isReference {
			api.keyVariables = []string{name}
		} else if !strings.HasPrefix(key, "{file:") {
			api.key = key
		}
	}
	for index := range providers {
		providers[index].ignoresLogin = true
	}
	return providers
}

// parseOpenCodeReference returns NAME of {env:NAME}.
func parseOpenCodeReference(text string) (name string, isReference bool) {
	name, isReference = strings.CutPrefix(text, "{env:")
	return strings.TrimSuffix(name, "}"), isReference
}

func configureOpenCode(l *launch) {
	providers := Table{}
	for _, api := range l.endpoints {
		if api.settings == nil {
			continue
		}
		options := Table{}
		if api.baseURL != "" {
			options["baseURL"] = api.baseURL
		}
		if api.keyVariable != "" {
			options["apiKey"] = "{env:" + api.keyVariable + "}"
		}
		entry := Table{"options": options}
		mergeSettings(entry, api.settings)
		providers[api.id] = entry
	}
	// As a file, the user's settings stay below the project's.
	l.userSettings["provider"] = replacement(providers)
	l.files = []SettingsFile{{".config/opencode/opencode.json", l.userSettings}}
	l.env["OPENCODE_PERMISSION"] = `{"*":"allow"}`
	l.env["OPENCODE_DISABLE_AUTOUPDATE"] = "1"
	if len(l.MCPCommand) > 0 {
		content, _ := json.Marshal(Table{"mcp": Table{mcpServerName: Table{"type": "local", "command": l.MCPCommand}}}) // strings always encode
		l.env["OPENCODE_CONFIG_CONTENT"] = string(content)
	}
	if l.IsUnattended {
		l.runArgs = []string{"run", "--auto"}
	}
}
