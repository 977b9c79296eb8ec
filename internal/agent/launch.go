package agent

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/shellword"
	"github.com/berth/berth/internal/wire"
)

const (
	// mcpServerName names the server of Request.MCPCommand in the agent's settings.
	mcpServerName = "host"
	// launcherDir, relative to the sandbox's home directory, holds a script and a manifest for each preset.
	launcherDir = ".local/share/berth/agents"
)

// terminalVariables describe the user's terminal.
var terminalVariables = []string{"COLORTERM", "NO_COLOR", "TERM_PROGRAM"}

// Sandbox is what Prepare needs of an open sandbox.
type Sandbox interface {
	// RunScript runs POSIX shell text in the agent's working directory, and returns its stdout. A failure's error has its stderr.
	RunScript(ctx context.Context, script string) (string, error)
	// ReadFile returns no content for a file that is missing.
	ReadFile(ctx context.Context, path string) ([]byte, error)
	WriteFile(ctx context.Context, path string, content []byte) error
	// WriteTree unpacks a tar archive into dir.
	WriteTree(ctx context.Context, dir string, archive io.Reader) error
	AddNotice(text string)
}

// Request describes one start of the agent.
type Request struct {
	// Args follow the preset's own.
	Args []string
	// IsUnattended makes the agent read a prompt on stdin, and exit when it has finished.
	IsUnattended bool
	// Model, if set, replaces the user's choice.
	Model string
	// MCPCommand, if set, starts an MCP server in the sandbox.
	MCPCommand []string
}

// launch is the input and the output of Preset.configure.
type launch struct {
	Request
	endpoints []endpoint
	// userSettings are those that enter the sandbox.
	userSettings Table
	// projectDirs are the top of the project and the working directory, in the sandbox.
	projectDirs         []string
	hasLogin, hasRecipe bool
	hasAllowlist        bool

	// args are the same for every start, and runArgs are for this request.
	args, runArgs []string
	env           map[string]string
	// files are relative to the home directory.
	files []SettingsFile
}

// sandboxState is the result of probeSandbox.
type sandboxState struct {
	home, workdir string
	// ownProgram is the agent on the sandbox's PATH, or "".
	ownProgram          string
	hasLogin, hasRecipe bool
}

// Prepare gives the sandbox the agent's settings, and returns the shell text that starts the agent.
func (p *Plan) Prepare(ctx context.Context, sandbox Sandbox, request Request) (command string, err error) {
	state, err := p.probeSandbox(ctx, sandbox)
	if err != nil {
		return "", err
	}
	program, err := p.selectProgram(ctx, sandbox, state)
	if err != nil {
		return "", err
	}
	configured := p.configureLaunch(request, state, sandbox.AddNotice)
	// The user's own mount there has the host's files, which Berth must not edit or move.
	hasOwnConfig := slices.ContainsFunc(p.layout.Spec.Mounts(state.home), func(volume config.Volume) bool {
		return slices.ContainsFunc(p.listHomePaths(configured), func(name string) bool {
			return fstree.IsWithin(volume.Target, path.Join(state.home, name)) || fstree.IsWithin(path.Join(state.home, name), volume.Target)
		})
	})
	if hasOwnConfig {
		sandbox.AddNotice("a volume or a credential file has settings of " + p.Preset.Title + ", so Berth adds none, and keeps no login")
	} else if err := p.writeSettings(ctx, sandbox, state.home, configured.files); err != nil {
		return "", fmt.Errorf("write the settings of %s in the sandbox: %w", p.Preset.Title, err)
	}
	launcher := path.Join(state.home, launcherDir, p.Preset.Name)
	if err := sandbox.WriteFile(ctx, launcher, []byte(p.formatLauncher(configured, program, !hasOwnConfig))); err != nil {
		return "", err
	}
	if request.Model != "" {
		configured.runArgs = append(configured.runArgs, "--model="+request.Model)
	}
	return shellword.Join(slices.Concat([]string{"sh", launcher}, configured.runArgs, request.Args)), nil
}

// FindPresetOfCommand returns the preset that a result of Prepare starts, or nil.
func FindPresetOfCommand(command string) *Preset {
	for _, preset := range Presets {
		if words := strings.Fields(command); len(words) > 1 && strings.HasSuffix(strings.Trim(words[1], "'"), launcherDir+"/"+preset.Name) {
			return preset
		}
	}
	return nil
}

// listHomePaths returns what Prepare and the launcher write, relative to the home directory.
func (p *Plan) listHomePaths(configured *launch) []string {
	names := append([]string{p.Preset.configDir, cmp.Or(p.Preset.login.dir, p.Preset.configDir)}, p.Preset.homeFiles...)
	for _, file := range configured.files {
		names = append(names, file.Path)
	}
	return names
}

func (p *Plan) probeSandbox(ctx context.Context, sandbox Sandbox) (sandboxState, error) {
	const fieldCount = 5
	login := p.Preset.login
	loginFiles := shellword.Quote(path.Join(p.getLoginDir(), login.fileName))
	if login.dir != "" { // where a launcher that was killed has left it
		loginFiles += ` "$HOME"/` + path.Join(login.dir, login.fileName)
	}
	recipeFile := "/dev/null"
	if p.Preset.RecipeFile != "" {
		recipeFile = path.Join(backend.Workspace, p.Preset.RecipeFile)
	}
	output, err := sandbox.RunScript(ctx, fmt.Sprintf(`printf '%%s\0' "$HOME" "$(pwd -P)" "$(command -v %s)" `+
		`"$(grep -ls %s %s)" "$(grep -lsE '"berth" *:|mcp_servers\.berth' %s)"`,
		p.Preset.Name, shellword.Quote(login.marker), loginFiles, recipeFile))
	if err != nil {
		return sandboxState{}, err
	}
	fields := strings.Split(output, "\x00")
	if len(fields) <= fieldCount || !path.IsAbs(fields[0]) {
		return sandboxState{}, fmt.Errorf("the sandbox's shell has no HOME: it printed %.200q", output)
	}
	return sandboxState{home: fields[0], workdir: fields[1], ownProgram: fields[2], hasLogin: fields[3] != "", hasRecipe: fields[4] != ""}, nil
}

// selectProgram returns the command of the agent in the sandbox. An image's own comes first, since it suits the image's libraries.
func (p *Plan) selectProgram(ctx context.Context, sandbox Sandbox, state sandboxState) ([]string, error) {
	preset := p.Preset
	hasImage := !p.layout.HostSystem || p.layout.Spec.Image != ""
	var source *installation
	if p.hasMounts && (!hasImage || state.ownProgram == "") {
		source = findInstallation(preset, p.host.home)
	}
	remedy := "install it with `npm install -g " + preset.npmPackage + "`"
	switch {
	case source == nil && state.ownProgram != "":
		return []string{state.ownProgram}, nil
	case source == nil && !hasImage:
		return nil, wire.Errorf(wire.NotFound, "%s is not installed on this machine; %s", preset.Title, remedy)
	case source == nil:
		return nil, wire.Errorf(wire.NotFound, "the image has no `%s`, and this machine has none that the sandbox can run; %s in the image, "+
			"or in the sandbox with `berth exec`", preset.Name, remedy)
	}
	version, err := storeInstallation(source, p.locateOnHost(programsDirName))
	if err != nil {
		return nil, fmt.Errorf("copy %s for the sandbox: %w", source.entry, err)
	}
	root := path.Join(p.locateInSandbox(programsDirName), version)
	program := []string{root + source.entry}
	if source.isScript {
		program = slices.Insert(program, 0, "node")
		// The host's Node.js may need libraries that the sandbox lacks.
		if _, err := sandbox.RunScript(ctx, shellword.Quote(root+source.node)+" --version"); source.node != "" && err == nil {
			program[0] = root + source.node
		}
	}
	if hasImage || program[0] == "node" {
		if _, err := sandbox.RunScript(ctx, shellword.Join(program)+" --version"); err != nil {
			return nil, fmt.Errorf("this machine's %s does not run in the sandbox (%w); %s in the image, or in the sandbox with `berth exec`",
				source.entry, err, remedy)
		}
	}
	return program, nil
}

func (p *Plan) configureLaunch(request Request, state sandboxState, addNotice func(string)) *launch {
	preset := p.Preset
	configured := &launch{
		Request: request, userSettings: selectKeys(p.host.settings, preset.settingKeys...), hasLogin: state.hasLogin, hasRecipe: state.hasRecipe,
		projectDirs: slices.Compact([]string{backend.Workspace, state.workdir}), env: map[string]string{},
		hasAllowlist: p.layout.Spec.Network == config.NetworkAllowlist,
	}
	for _, name := range slices.Concat(terminalVariables, preset.variables) {
		if value := p.host.lookUpVariable(name); value != "" {
			configured.env[name] = value
		}
	}
	hasAccess := state.hasLogin
	for _, api := range p.endpoints {
		if state.hasLogin && api.secretName != "" && !api.ignoresLogin {
			addNotice(fmt.Sprintf("%s uses the profile's login, and not %s; log out in it to use the key", preset.Title, api.keyVariable))
			api.keyVariable = ""
			api.secretName = ""
			if !api.isOnHostLoopback() { // a server with a key of its own must not get the login's token
				api.baseURL = ""
			}
		}
		if api.secretName != "" {
			configured.env[api.keyVariable] = api.getPlaceholder()
		}
		if api.urlVariable != "" && api.baseURL != "" {
			configured.env[api.urlVariable] = api.baseURL
		}
		hasAccess = hasAccess || api.keyVariable+api.baseURL != ""
		configured.endpoints = append(configured.endpoints, api)
	}
	if !hasAccess {
		keyVariables := preset.providers[0].keyVariables
		addNotice(fmt.Sprintf("%s has no API key or login; set %s, or log in once for this profile: %s",
			preset.Title, strings.Join(keyVariables, " or "), preset.login.instructions))
	}
	preset.configure(configured)
	return configured
}

// writeSettings copies the user's files, and merges files into those that the sandbox has. It deletes what the host has dropped.
func (p *Plan) writeSettings(ctx context.Context, sandbox Sandbox, home string, files []SettingsFile) error {
	userFiles, err := p.packUserFiles()
	if err != nil {
		return err
	}
	if len(userFiles.omitted) > 0 {
		sandbox.AddNotice(fmt.Sprintf("the sandbox does not get %.600s", strings.Join(userFiles.omitted, ", ")))
	}
	previousContent, err := sandbox.ReadFile(ctx, p.locateManifest(home))
	if err != nil {
		return err
	}
	previous := decodeManifest(previousContent)
	current := p.newManifest(userFiles.names, files)
	if err := removeDroppedFiles(ctx, sandbox, previous, current); err != nil {
		return err
	}
	if len(userFiles.names) > 0 {
		if err := sandbox.WriteTree(ctx, home, &userFiles.buffer); err != nil {
			return err
		}
	}
	for _, file := range files {
		if err := mergeFile(ctx, sandbox, path.Join(home, file.Path), addDeletions(file.Settings, previous.Settings[file.Path])); err != nil {
			return err
		}
	}
	content, err := json.Marshal(current)
	if err != nil || bytes.Equal(content, previousContent) {
		return err
	}
	return sandbox.WriteFile(ctx, p.locateManifest(home), content)
}

// mergeFile writes only if changes alter the file, which a running agent may be writing too.
func mergeFile(ctx context.Context, sandbox Sandbox, filePath string, changes Table) error {
	content, err := sandbox.ReadFile(ctx, filePath)
	if err != nil {
		return err
	}
	before, err := decodeSettings(filePath, content)
	if err != nil {
		return fmt.Errorf("%w; repair or delete it with `berth shell`", err)
	}
	after := maps.Clone(before)
	mergeSettings(after, changes)
	if content, err = encodeSettings(filePath, after); err != nil {
		return fmt.Errorf("encode %s: %w", filePath, err)
	}
	if after, err = decodeSettings(filePath, content); err == nil && reflect.DeepEqual(before, after) {
		return nil
	}
	return sandbox.WriteFile(ctx, filePath, content)
}
