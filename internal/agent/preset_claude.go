package agent

import "encoding/json"

// approvedKeySuffixLength is how much of an API key Claude Code records when the user approves it.
const approvedKeySuffixLength = 20

var claude = Preset{
	Name: "claude", Title: "Claude Code", npmPackage: "@anthropic-ai/claude-code",
	configDir: ".claude", configVariable: "CLAUDE_CONFIG_DIR",
	userFiles:        []string{"CLAUDE.md", "agents", "commands", "keybindings.json", "output-styles", "rules", "skills"},
	instructionsFile: "CLAUDE.md",
	settingsFiles:    []string{"settings.json"},
	settingKeys: []string{
		"alwaysThinkingEnabled", "attribution", "editorMode", "effortLevel", "includeCoAuthoredBy", "language", "model", "outputStyle",
		"spinnerTipsEnabled", "theme", "tui", "verbose",
	},
	variables: []string{
		"ANTHROPIC_MODEL", "ANTHROPIC_DEFAULT_HAIKU_MODEL", "ANTHROPIC_DEFAULT_OPUS_MODEL", "ANTHROPIC_DEFAULT_SONNET_MODEL",
		"ANTHROPIC_SMALL_FAST_MODEL", "API_TIMEOUT_MS", "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
		"CLAUDE_CODE_EFFORT_LEVEL", "CLAUDE_CODE_MAX_OUTPUT_TOKENS", "CLAUDE_CODE_SUBAGENT_MODEL", "DISABLE_ERROR_REPORTING",
		"DISABLE_TELEMETRY", "MAX_THINKING_TOKENS",
	},
	hosts: []string{"api.anthropic.com:443", "claude.ai:443", "platform.claude.com:443", "console.anthropic.com:443"},
	providers: []provider{{
		keyVariables: []string{"ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"},
		urlVariable:  "ANTHROPIC_BASE_URL", defaultHost: "api.anthropic.com:443",
	}},
	// Claude Code replaces the file by a rename, so a symbolic link would not keep it shared.
	login: login{
		fileName: ".credentials.json", marker: "accessToken", dirVariable: "CLAUDE_SECURESTORAGE_CONFIG_DIR", instructions: "type /login",
	},
	continueArgs: []string{"--continue", "-c"},
	configure:    configureClaude,
	RecipeFile:   ".mcp.json",
	BuildRecipe:  buildClaudeRecipe,
}

func configureClaude(l *launch) {
	l.env["IS_SANDBOX"] = "1" // without which it refuses to skip permissions as root
	l.env["DISABLE_AUTOUPDATER"] = "1"

	trustedProjects := Table{}
	for _, dir := range l.projectDirs {
		trustedProjects[dir] = Table{"hasTrustDialogAccepted": true, "hasCompletedProjectOnboarding": true}
	}
	state := Table{"hasCompletedOnboarding": true, "projects": trustedProjects}
	if placeholder := l.endpoints[0].getPlaceholder(); placeholder != "" {
		approved := placeholder[max(0, len(placeholder)-approvedKeySuffixLength):]
		state["customApiKeyResponses"] = Table{"approved": []string{approved}, "rejected": []string{}}
	}
	l.files = []SettingsFile{{".claude.json", state}, {".claude/settings.json", l.userSettings}}

	// These win over the project's own settings.
	overrides, _ := json.Marshal(Table{ // the values always encode
		"skipDangerousModePermissionPrompt": true, "enableAllProjectMcpServers": true, "sandbox": Table{"enabled": false},
	})
	l.args = []string{"--dangerously-skip-permissions", "--settings=" + string(overrides)}
	if l.hasRecipe {
		// The recipe denies the agent's own tools, and nothing overrides a denial. An added directory keeps its instructions and skills.
		l.env["CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD"] = "1"
		l.args = append(l.args, "--setting-sources=user,local", "--add-dir="+l.projectDirs[0])
	}
	if len(l.MCPCommand) > 0 {
		server := Table{"command": l.MCPCommand[0], "args": l.MCPCommand[1:], "alwaysLoad": true}
		servers, _ := json.Marshal(Table{"mcpServers": Table{mcpServerName: server}}) // the values always encode
		l.runArgs = append(l.runArgs, "--mcp-config="+string(servers))
	}
	if l.IsUnattended {
		l.runArgs = append(l.runArgs, "--print")
	}
}

func buildClaudeRecipe(server MCPServer) Recipe {
	// Claude Code passes on its whole environment. alwaysLoad keeps the server's tools out of its tool search.
	entry := Table{"command": server.Command, "args": server.Args, "type": "stdio", "alwaysLoad": true}
	deniedTools := []string{"Bash", "PowerShell", "Monitor", "Read", "Edit", "Write", "NotebookEdit", "Glob", "Grep", "LSP", "EnterWorktree"}
	return Recipe{Note: "start Claude Code in this directory; /mcp shows the server", Files: []SettingsFile{
		{".mcp.json", Table{"mcpServers": Table{"berth": entry}}},
		{".claude/settings.json", Table{"enabledMcpjsonServers": []string{"berth"}, "permissions": Table{"deny": deniedTools}}},
	}}
}
