package hermes

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"
	"go.yaml.in/yaml/v3"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/profile"
)

// settings are one Hermes profile's.
type settings struct {
	dir          string
	yaml, dotenv []byte
	// sections are config.yaml's, and variables are those of .env that are on a line of their own.
	sections  map[string]any
	variables map[string]string
	// hasPortConflict means that another profile has the same API_SERVER_PORT.
	hasPortConflict bool
}

func readSettings(dir string) (s settings, err error) {
	s = settings{dir: dir, variables: map[string]string{}}
	if s.yaml, err = readIfExists(filepath.Join(dir, "config.yaml")); err != nil {
		return s, err
	}
	if err := yaml.Unmarshal(s.yaml, &s.sections); err != nil {
		return s, fmt.Errorf("config.yaml: %s", strings.Join(strings.Fields(err.Error()), " "))
	}
	s.dotenv, err = readIfExists(filepath.Join(dir, ".env"))
	for line := range strings.Lines(string(s.dotenv)) {
		if name, value := parseAssignment(line); name != "" {
			s.variables[name] = value
		}
	}
	return s, err
}

// parseAssignment reads one line of a .env file, well enough for names, words and paths.
func parseAssignment(line string) (name, value string) {
	line = strings.TrimPrefix(strings.TrimSpace(strings.TrimPrefix(line, "\ufeff")), "export ")
	at := strings.IndexAny(line, "=:")
	if at < 0 || strings.HasPrefix(line, "#") {
		return "", ""
	}
	value, _, _ = strings.Cut(line[at+1:], " #")
	return strings.TrimSpace(line[:at]), strings.Trim(value, " \t\"'")
}

func (s settings) getSection(name string) map[string]any {
	section, _ := s.sections[name].(map[string]any)
	return section
}

// getFileSetting returns a key of config.yaml's terminal block.
func (s settings) getFileSetting(key string) string {
	text, _ := s.getSection("terminal")[key].(string)
	return strings.TrimSpace(text)
}

func (s settings) getBackend() string {
	return strings.ToLower(cmp.Or(s.getFileSetting("backend"), s.getFileSetting("env_type"), s.variables["TERMINAL_ENV"], "local"))
}

func (s settings) sandboxDir() string {
	dir := cmp.Or(s.getFileSetting("sandbox_dir"), s.variables["TERMINAL_SANDBOX_DIR"], "sandboxes")
	return config.Home{Root: s.dir, Profile: config.DefaultProfile}.HostPath(dir)
}

// settingOverride is a setting that would mean something else in Berth.
type settingOverride struct {
	key        string
	variables  []string
	applies    func(value string) bool
	to, reason string
}

func (s settings) listOverrides() []settingOverride {
	backend := []string{"TERMINAL_ENV", "TERMINAL_BACKEND"}
	return []settingOverride{
		{"backend", backend, func(v string) bool { return strings.EqualFold(v, "local") },
			"auto", "Berth has no approval prompts, so it does not run commands on the host unless you ask it to again"},
		{"backend", backend, func(v string) bool { return !hasBackend(v) },
			"auto", "it is not one of Berth's own backends"},
		{"cwd", []string{"TERMINAL_CWD"}, func(v string) bool { return s.getBackend() == "local" && v != "." && v != "auto" },
			"", "it names a directory of the host, which a sandbox sees only with --mount-cwd or a volume"},
		{"sandbox_dir", []string{"TERMINAL_SANDBOX_DIR"}, func(string) bool { return true },
			"", "Berth does not write among Hermes' sandboxes"},
	}
}

// hasBackend knows which of Hermes' backends Berth has too.
func hasBackend(name string) bool {
	return slices.Contains([]string{"auto", "local", "docker", "ssh", "singularity", "modal", "daytona"}, strings.ToLower(name))
}

// importSettings writes config.yaml and .env. They are amended first, so that there is
// no moment at which Berth would run a command on the host.
func (in *importer) importSettings(old settings, home config.Home) {
	for _, file := range []struct {
		name    string
		before  []byte
		convert func() ([]byte, []string, error)
	}{{"config.yaml", old.yaml, old.convertYAML}, {".env", old.dotenv, old.convertDotenv}} {
		if file.before == nil {
			continue
		}
		from := filepath.Join(old.dir, file.name)
		content, changes, err := file.convert()
		if in.checkError(from, err) && in.writeIfUnset(from, filepath.Join(home.Dir(), file.name), content) {
			for _, change := range changes {
				in.addItem(&in.Changed, from, "%s", change)
			}
		}
	}
}

func (s settings) convertYAML() (content []byte, changes []string, err error) {
	scratch, err := os.MkdirTemp("", "berth-import-")
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	tempHome := config.Home{Root: scratch, Profile: config.DefaultProfile}
	err = os.WriteFile(tempHome.ConfigPath(), s.yaml, 0o600)
	for _, a := range s.listOverrides() {
		if value := s.getFileSetting(a.key); value != "" && a.applies(value) {
			err = errors.Join(err, config.Set(tempHome, "terminal."+a.key, a.to))
			changes = append(changes, fmt.Sprintf("terminal.%s was %s, and is %s: %s", a.key, value, cmp.Or(a.to, "unset"), a.reason))
		}
	}
	if older := s.getFileSetting("env_type"); s.getFileSetting("backend") == "" && older != "" && s.getBackend() != "local" &&
		hasBackend(older) {
		err = errors.Join(err, config.Set(tempHome, config.KeyBackend, older))
		changes = append(changes, "terminal.backend is "+older+", as terminal.env_type was")
	}
	if err != nil {
		return nil, nil, err
	}
	content, err = os.ReadFile(tempHome.ConfigPath())
	return content, changes, err
}

// convertDotenv also comments out what config.yaml overrides, which would apply once the key was removed.
func (s settings) convertDotenv() (content []byte, changes []string, err error) {
	if bytes.IndexByte(s.dotenv, 0) >= 0 {
		return nil, nil, errors.New("the file holds NUL bytes; save it as UTF-8, and import again")
	}
	listOverrides := s.listOverrides()
	for line := range strings.Lines(string(s.dotenv)) {
		name, value := parseAssignment(line)
		if i := slices.IndexFunc(listOverrides, func(a settingOverride) bool {
			return slices.Contains(a.variables, name) && value != "" &&
				a.applies(value)
		}); i >= 0 {
			line = "# " + line
			changes = append(changes, fmt.Sprintf("%s=%s is commented out: %s", name, value, listOverrides[i].reason))
		}
		content = append(content, line...)
	}
	if s.hasPortConflict {
		content = profile.WithoutPort(content)
		changes = append(changes, "API_SERVER_PORT is commented out: another profile has that port, so this one gets its own")
	}
	return content, changes, nil
}

// writeIfUnset writes a private file, unless Berth has one that sets anything.
func (in *importer) writeIfUnset(from, to string, content []byte) bool {
	existing, err := readIfExists(to)
	switch {
	case !in.checkError(from, err):
		return false
	case existing != nil && bytes.Equal(existing, content):
		in.addItem(&in.Left, from, "it was imported before")
		return false
	case !hasOnlyComments(existing):
		in.addItem(&in.Left, from, "%s is kept as it is; merge the two by hand, or move it away and import again", to)
		return false
	}
	if err = os.MkdirAll(filepath.Dir(to), 0o700); err == nil {
		err = renameio.WriteFile(to, content, 0o600, renameio.WithTempDir(filepath.Dir(to)))
	}
	if in.checkError(from, err) {
		in.addItem(&in.Copied, from, "to %s", to)
	}
	return err == nil
}

// hasOnlyComments is true of the files that the image writes at its first boot.
func hasOnlyComments(text []byte) bool {
	for line := range bytes.Lines(text) {
		if line = bytes.TrimSpace(line); len(line) > 0 && line[0] != '#' {
			return false
		}
	}
	return true
}

// importCredentials copies the credential files that lie in the profile, and returns their top-level names.
func (in *importer) importCredentials(dir string, c *config.Config) (names []string) {
	for _, name := range profile.CredentialFiles(c) {
		from := filepath.Join(dir, name)
		if content, err := readIfExists(from); in.checkError(from, err) && content != nil {
			in.writeIfUnset(from, filepath.Join(c.Dir(), name), content)
			names = append(names, strings.Split(name, "/")[0])
		}
	}
	return names
}

// reviewSettings reports what the settings hold that Berth ignores, or reads in another way.
func (in *importer) reviewSettings(old settings, c *config.Config) {
	path := filepath.Join(old.dir, "config.yaml")
	var ignored []string
	for _, name := range slices.Sorted(maps.Keys(old.sections)) {
		if name == "timezone" {
			continue
		}
		if name != "terminal" && name != "kanban" {
			ignored = append(ignored, name)
			continue
		}
		for _, key := range slices.Sorted(maps.Keys(old.getSection(name))) {
			if _, err := c.Key(name + "." + key); err != nil {
				ignored = append(ignored, name+"."+key)
			} else if strings.Contains(fmt.Sprint(old.getSection(name)[key]), "${") {
				in.addItem(&in.Advice, path,
					"%s.%s holds ${...}, which Berth does not expand; write the value, or name the variable in docker_forward_env", name, key)
			}
		}
	}
	if len(ignored) > 0 {
		in.addItem(&in.Left, path, "Berth ignores %s", strings.Join(ignored, ", "))
	}
	for _, volume := range c.Terminal.Volumes {
		if v, err := config.ParseVolume(volume); err == nil && !v.IsNamed() && fstree.IsWithin(c.HostPath(v.Source), in.Source) {
			in.addItem(&in.Advice, path, "the volume %s still lies in Hermes' home, where sandboxes can change it", volume)
		}
	}
	if on, _ := config.ParseBool(old.variables["API_SERVER_ENABLED"]); on {
		in.addItem(&in.Advice, filepath.Join(old.dir, ".env"), "API_SERVER_ENABLED now serves Berth's API, which "+
			"runs commands for whoever has API_SERVER_KEY; change the key if chat clients know it")
	}
}
