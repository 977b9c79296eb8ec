// Package agent holds the table of coding agents that Berth knows, and prepares one to run inside a sandbox:
// its program, its settings, its API key and its login.
//
// Each preset has two fixed mounts from the profile's directory, for its program and its login, so an update on the host
// recreates no sandbox. Settings are copied by an allowlist of keys, since a denylist of secrets could never be complete.
package agent

import (
	"slices"
	"strings"

	"github.com/berth/berth/internal/wire"
)

// Table is a JSON object or a TOML table.
type Table = map[string]any

// Presets are the agents that `berth run`, `worker.agent` and `berth mcp install` know.
var Presets = []*Preset{&claude, &codex, &gemini, &opencode}

// Preset describes one agent.
type Preset struct {
	// Name is also the name of its command.
	Name string
	// Title is the name of the product, and npmPackage installs it.
	Title, npmPackage string
	// packageMarker is a file in the directory above a native executable's, if the executable needs that whole directory.
	packageMarker string

	// configDir is relative to the home directory. configVariable overrides it: with its value, followed by configSubdir.
	configDir, configVariable, configSubdir string
	// userFiles are the instructions, commands and skills in configDir, and homeFiles those in the home directory.
	userFiles, homeFiles []string
	// instructionsFile, if set, is one of userFiles that may import others.
	instructionsFile string
	// settingsFiles are in configDir, and a later one wins. settingKeys are the keys of theirs that enter the sandbox.
	settingsFiles, settingKeys []string
	// variables are the host's variables that enter the sandbox. None is secret.
	variables []string

	// hosts are what the agent needs under an allowlist, to call its model and to log in.
	hosts []string
	// providers are the APIs for which a key is looked up. findProviders, if set, replaces them by the user's settings.
	providers     []provider
	findProviders func(*hostSettings) []provider
	login         login

	// continueArgs are the argument lists, each joined by spaces, that reopen the latest conversation.
	continueArgs []string
	// configure sets the agent's arguments, variables and files.
	configure func(*launch)

	// RecipeFile is the project's file that names Berth's MCP server after `berth mcp install`.
	RecipeFile string
	// BuildRecipe, if set, returns the settings with which the agent runs on the host, and works through that server.
	BuildRecipe func(MCPServer) Recipe
}

// login describes where an agent stores a subscription login.
type login struct {
	// fileName is the file's name, and marker is text that it has only while the user is logged in.
	fileName, marker string
	// dirVariable, if set, selects the file's directory. Otherwise the file is in dir, which is relative to the home directory.
	dirVariable, dir string
	// instructions say how to log in.
	instructions string
}

// MCPServer is how an agent on the host is to start Berth.
type MCPServer struct {
	Command string
	Args    []string
	// Variables are the names that must reach it from the agent's environment.
	Variables []string
	// Tools are the tools that it always has.
	Tools []string
	// CallTimeoutSeconds bounds a call of a tool.
	CallTimeoutSeconds int64
}

// Recipe is settings to merge into a project's files.
type Recipe struct {
	Files []SettingsFile
	// Note says what the user must still do.
	Note string
}

// SettingsFile is settings for one JSON or TOML file.
type SettingsFile struct {
	Path     string
	Settings Table
}

// ListNames returns the names of the presets.
func ListNames() (names []string) {
	for _, preset := range Presets {
		names = append(names, preset.Name)
	}
	return names
}

// FindPreset returns the named preset.
func FindPreset(name string) (*Preset, error) {
	index := slices.Index(ListNames(), name)
	if index < 0 {
		return nil, wire.Errorf(wire.Invalid, "there is no agent %.40q; choose from %s", name, strings.Join(ListNames(), ", "))
	}
	return Presets[index], nil
}

// IsContinuation reports whether args ask only to reopen the latest conversation.
func (p *Preset) IsContinuation(args []string) bool {
	return slices.Contains(p.continueArgs, strings.Join(args, " "))
}

// ListVariables returns the host's variables that select the agent's settings, API and key.
func (p *Preset) ListVariables() []string {
	names := append([]string{p.configVariable}, p.variables...)
	for _, api := range p.providers {
		names = append(append(names, api.keyVariables...), api.urlVariable)
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}
