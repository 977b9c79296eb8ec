// Package recipe holds the settings that have an agent work through Berth's MCP
// server, and in no other way.
package recipe

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/pelletier/go-toml/v2"
	"go.yaml.in/yaml/v3"

	"github.com/berth/berth/internal/agent"
	filetext "github.com/berth/berth/internal/guest/files/text"
)

// callTimeout, in seconds, is long enough for a build. Berth's own timeouts come first.
const callTimeout = 3600

// toolNames are the tools that the server always has.
var toolNames = []string{"terminal", "process", "read_file", "write_file", "patch", "search_files", "execute_code"}

// Clients are the names that BuildRecipe takes.
var Clients = append(listPresetsWithRecipe(), "hermes", "other")

func listPresetsWithRecipe() (names []string) {
	for _, preset := range agent.Presets {
		if preset.BuildRecipe != nil {
			names = append(names, preset.Name)
		}
	}
	return names
}

// Server is how a client is to start Berth.
type Server struct {
	Command string
	Args    []string
	// Variables are the names that must reach it from the client's environment.
	Variables []string
	// SettingVariables set Berth's keys. They must reach it too, except from
	// Hermes, which gives the same names to the settings of its own terminal.
	SettingVariables []string
}

type table = map[string]any

// File is settings to merge into one of a client's files.
type File struct {
	// Path is relative to the project, unless IsManual is set.
	Path string
	// IsManual means that Berth does not write the file.
	IsManual bool
	settings table
}

// BuildRecipe returns a client's recipe, and what the user must still do.
func BuildRecipe(client string, s Server) (files []File, note string, err error) {
	if preset, err := agent.FindPreset(strings.TrimSuffix(client, "-code")); err == nil && preset.BuildRecipe != nil {
		built := preset.BuildRecipe(agent.MCPServer{
			Command: s.Command, Args: s.Args, Variables: slices.Concat(s.Variables, s.SettingVariables), Tools: toolNames,
			CallTimeoutSeconds: callTimeout,
		})
		for _, file := range built.Files {
			files = append(files, File{Path: file.Path, settings: file.Settings})
		}
		return files, built.Note, nil
	}
	entry := table{"command": s.Command, "args": s.Args}
	switch client {
	case "hermes":
		env := table{}
		for _, name := range s.Variables {
			env[name] = formatReference(name)
		}
		entry["env"] = env
		entry["timeout"] = callTimeout
		// Hermes may start the server from its gateway, whose directory is not that of the conversation.
		if slices.Contains(s.Args, "--copy-cwd") || slices.Contains(s.Args, "--mount-cwd") {
			if entry["cwd"], err = os.Getwd(); err != nil {
				return nil, "", fmt.Errorf("find the project's directory: %w", err)
			}
		}
		return []File{{Path: "~/.hermes/config.yaml", IsManual: true, settings: table{
			"mcp_servers": table{"berth": entry}, "agent": table{"disabled_toolsets": []string{"terminal", "file", "code_execution"}},
		}}}, "merge this into Hermes' config, and restart Hermes", nil
	case "other":
		return []File{{Path: "mcp.json", IsManual: true, settings: table{"mcpServers": table{"berth": entry}}}},
			"turn off the client's own shell and file tools, and have it pass on any TERMINAL_ variables and " + strings.Join(s.Variables, ", "), nil
	}
	return nil, "", fmt.Errorf("there is no recipe for %.40q; choose from %s", client, strings.Join(Clients, ", "))
}

func formatReference(name string) string { return "${" + name + "}" }

// DropPlaceholders unsets the variables that a client was to pass on and did not have.
func DropPlaceholders() {
	for _, pair := range os.Environ() {
		if name, value, _ := strings.Cut(pair, "="); value == formatReference(name) {
			_ = os.Unsetenv(name)
		}
	}
}

// Text is the settings in the file's own format.
func (f File) Text() ([]byte, error) { return f.encode(f.settings) }

func (f File) encode(settings table) ([]byte, error) {
	var text bytes.Buffer
	var err error
	switch filepath.Ext(f.Path) {
	case ".toml":
		return toml.Marshal(settings)
	case ".yaml":
		encoder := yaml.NewEncoder(&text)
		encoder.SetIndent(2)
		err = errors.Join(encoder.Encode(settings), encoder.Close())
	default:
		encoder := json.NewEncoder(&text)
		encoder.SetEscapeHTML(false)
		encoder.SetIndent("", "  ")
		err = encoder.Encode(settings)
	}
	return text.Bytes(), err
}

func (f File) decode(text []byte) (settings table, err error) {
	switch {
	case len(bytes.TrimSpace(text)) == 0:
	case filepath.Ext(f.Path) == ".toml":
		err = toml.Unmarshal(text, &settings)
	case !json.Valid(text):
		err = json.Unmarshal(text, &settings)
	default:
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		err = decoder.Decode(&settings)
	}
	return settings, err
}

// Apply merges a recipe into a project's files, and reports each result. A
// file that changes is first copied, since settings are replaced, and JSON's keys sorted.
// If any cannot be read, none is written.
func Apply(project string, files []File) (report []string, err error) {
	// A sandbox may have had this directory, so no link may lead out of it.
	root, err := os.OpenRoot(project)
	if err != nil {
		return nil, err
	}
	defer func() { _ = root.Close() }()
	before := make([][]byte, len(files))
	after := make([][]byte, len(files))
	for i, f := range files {
		if f.IsManual {
			return nil, fmt.Errorf("cannot edit %s automatically; without --apply, this prints what to put in it", f.Path)
		}
		if before[i], err = root.ReadFile(f.Path); err == nil || errors.Is(err, fs.ErrNotExist) {
			after[i], err = f.mergeIntoText(before[i])
		}
		if err != nil {
			return nil, fmt.Errorf("nothing was changed, because of %s: %w", f.Path, err)
		}
	}
	for i, f := range files {
		outcome, err := writeFile(root, f.Path, before[i], after[i])
		if err != nil {
			return report, err
		}
		report = append(report, f.Path+": "+outcome)
	}
	return report, nil
}

// mergeIntoText returns text itself if it has the settings already.
func (f File) mergeIntoText(text []byte) ([]byte, error) {
	if rest, hasBOM := bytes.CutPrefix(text, []byte(filetext.BOM)); hasBOM { // which neither decoder takes
		rest, err := f.mergeIntoText(rest)
		return append([]byte(filetext.BOM), rest...), err
	}
	old, err := f.decode(text)
	if err != nil {
		return nil, err
	}
	own, err := f.Text()
	if err != nil {
		return nil, err
	}
	desired, err := f.decode(own) // to have the same types as old
	if err != nil {
		return nil, err
	}
	switch next := mergeTables(old, desired); {
	case reflect.DeepEqual(next, old):
		return text, nil
	case filepath.Ext(f.Path) == ".toml" && len(text) > 0:
		return editTOML(text, old, next)
	default:
		return f.encode(next)
	}
}

// mergeTables joins tables and lists, except that a server's arguments are replaced.
func mergeTables(old, desired table) table {
	next := table{}
	maps.Copy(next, old)
	for key, value := range desired {
		switch value := value.(type) {
		case table:
			inner, _ := old[key].(table)
			next[key] = mergeTables(inner, value)
		case []any:
			list, _ := old[key].([]any)
			for _, item := range value {
				if !slices.Contains(list, item) {
					list = append(slices.Clip(list), item)
				}
			}
			next[key] = list
			if key == "args" {
				next[key] = value
			}
		default:
			next[key] = value
		}
	}
	return next
}

func writeFile(root *os.Root, path string, before, after []byte) (outcome string, err error) {
	if bytes.Equal(before, after) {
		return "already set up", nil
	}
	outcome = "written"
	if len(before) > 0 {
		backup := path + ".bak"
		for _, err := root.Lstat(backup); err == nil; _, err = root.Lstat(backup) {
			backup += "~"
		}
		if err := root.WriteFile(backup, before, 0o600); err != nil {
			return "", err
		}
		outcome = "updated; the old file is " + backup
	}
	if err := root.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return "", err
	}
	target := filepath.Join(root.Name(), path)
	if resolved, err := filepath.EvalSymlinks(target); err == nil {
		target = resolved // inside the root, or it could not have been read
	}
	return outcome, renameio.WriteFile(target, after, 0o644)
}
