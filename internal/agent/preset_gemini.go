package agent

var gemini = Preset{
	Name: "gemini", Title: "Gemini CLI", npmPackage: "@google/gemini-cli",
	configDir: ".gemini", configVariable: "GEMINI_CLI_HOME", configSubdir: ".gemini",
	userFiles:        []string{"GEMINI.md", "agents", "commands", "keybindings.json", "skills"},
	homeFiles:        []string{".agents/skills"},
	instructionsFile: "GEMINI.md",
	settingsFiles:    []string{"settings.json"},
	settingKeys:      []string{"context", "general", "model", "privacy", "ui"},
	variables:        []string{"GEMINI_MODEL", "GOOGLE_CLOUD_PROJECT", "GOOGLE_GENAI_API_VERSION"},
	hosts: []string{
		"generativelanguage.googleapis.com:443", "cloudcode-pa.googleapis.com:443", "oauth2.googleapis.com:443", "accounts.google.com:443",
	},
	providers: []provider{{
		keyVariables: []string{"GEMINI_API_KEY"}, urlVariable: "GOOGLE_GEMINI_BASE_URL", defaultHost: "generativelanguage.googleapis.com:443",
	}},
	login:        login{fileName: "oauth_creds.json", marker: "refresh_token", dir: ".gemini", instructions: "type /auth"},
	continueArgs: []string{"--resume", "-r"},
	configure:    configureGemini,
}

func configureGemini(l *launch) {
	l.env["GEMINI_SANDBOX"] = "false"
	l.env["GEMINI_CLI_TRUST_WORKSPACE"] = "true"
	l.env["NO_BROWSER"] = "true" // a login then asks for a code, and needs no port

	auth := Table{"selectedType": nil}
	if l.hasLogin {
		auth["selectedType"] = "oauth-personal"
	} else if l.endpoints[0].keyVariable != "" {
		auth["selectedType"] = "gemini-api-key"
	}
	servers := Table{mcpServerName: nil}
	if len(l.MCPCommand) > 0 {
		servers[mcpServerName] = Table{"command": l.MCPCommand[0], "args": l.MCPCommand[1:], "trust": true}
	}
	mergeSettings(l.userSettings, Table{"general": Table{"enableAutoUpdate": false, "enableAutoUpdateNotification": false}})
	l.userSettings["ide"] = Table{"hasSeenNudge": true}
	l.userSettings["security"] = Table{"auth": auth}
	l.userSettings["mcpServers"] = servers
	l.files = []SettingsFile{{".gemini/settings.json", l.userSettings}}
	l.args = []string{"--approval-mode=yolo"} // without a terminal, it takes its prompt from stdin
}
