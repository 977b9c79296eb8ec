package jobs

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/internal/guest/environ"
	"github.com/berth/berth/internal/guest/rename"
	"github.com/berth/berth/internal/secret"
	"github.com/berth/berth/internal/wire"
)

const (
	// definitionFormat is the version of the definitions that this code writes.
	definitionFormat = 1
	// A service has two files in Config.ServiceDir, named by its job's id. It exists for as long as its definition does.
	definitionExtension = ".json"
	templateExtension   = ".shell"
)

// definition is what starts a service's process. Secrets in Text and Env are placeholders.
type definition struct {
	Format int             `json:"format"`
	Text   []byte          `json:"text"`
	Env    []wire.Variable `json:"env,omitempty"`
	Cwd    string          `json:"cwd"`
	PTY    bool            `json:"pty,omitempty"`
}

// newDefinition returns the definition of request, and the secrets in request.Env that are not configured, which it omits.
func newDefinition(request wire.JobStartRequest, cwd string, configured *environ.Values) (definition, []wire.Variable) {
	replaceConfigured := configured.NewPlaceholderReplacer("")
	var ownSecrets []wire.Variable
	for _, variable := range request.Env {
		if containsSecret(variable, replaceConfigured(string(variable.Value))) {
			ownSecrets = append(ownSecrets, variable)
		}
	}
	var ownStore environ.Store
	ownStore.Update(ownSecrets)
	replaceOwn := ownStore.Current().NewPlaceholderReplacer("")
	redact := func(text []byte) []byte {
		return []byte(environ.Hashes{}.Detach(replaceOwn(replaceConfigured(string(text)))))
	}
	result := definition{Format: definitionFormat, Text: redact(request.Text), Cwd: cwd, PTY: request.PTY}
	for _, variable := range request.Env {
		if _, isOwnSecret := ownStore.Current().Vars[variable.Name]; isOwnSecret {
			variable.Value = []byte(environ.FormatPlaceholder(variable.Name))
		} else {
			variable.Value = redact(variable.Value)
		}
		result.Env = append(result.Env, variable)
	}
	return result, ownSecrets
}

// containsSecret reports whether variable has a secret that is still in redacted, its value with placeholders.
func containsSecret(variable wire.Variable, redacted string) bool {
	if !environ.HasPlaceholder(redacted) {
		return redacted != "" && secret.IsCredential(variable)
	}
	var literal []byte
	for index, part := range strings.Split(redacted, "\x00") {
		if index%2 == 0 {
			literal = append(literal, part...)
		}
	}
	return secret.IsCredential(wire.Variable{Value: literal})
}

// resolvePlaceholders replaces the placeholders with the values in ownSecrets, else with the configured ones.
func (d definition) resolvePlaceholders(
	configured *environ.Values, ownSecrets []wire.Variable,
) (text []byte, env []wire.Variable, err error) {
	values := &environ.Values{Vars: map[string]string{}}
	maps.Copy(values.Vars, configured.Vars)
	for _, variable := range ownSecrets {
		values.Vars[variable.Name] = string(variable.Value)
	}
	missingNames := values.ListMissing(string(d.Text))
	for _, variable := range d.Env {
		missingNames = append(missingNames, values.ListMissing(string(variable.Value))...)
		variable.Value = []byte(values.ExpandPlaceholders(string(variable.Value)))
		env = append(env, variable)
	}
	if missingNames != nil {
		slices.Sort(missingNames)
		return nil, nil, fmt.Errorf("the value of %s is not stored; forward it with `berth create --env %s`",
			strings.Join(slices.Compact(missingNames), ", "), missingNames[0])
	}
	return []byte(values.ExpandPlaceholders(string(d.Text))), env, nil
}

func (m *Manager) getServicePath(id, extension string) string {
	return filepath.Join(m.ServiceDir, id+extension)
}

func (m *Manager) saveService(id string, svc *service) error {
	data, err := json.Marshal(svc.definition)
	if err != nil {
		return err
	}
	if err := m.Shells.SaveTemplate(m.getServicePath(id, templateExtension), svc.template); err != nil {
		return err
	}
	return rename.WriteFile(m.getServicePath(id, definitionExtension), data)
}

// loadService reads the files of a service from an earlier guest.
func (m *Manager) loadService(id string, svc *service) error {
	path := m.getServicePath(id, definitionExtension)
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var loaded definition
	err = json.Unmarshal(data, &loaded)
	if loaded.Format > definitionFormat {
		return fmt.Errorf("%s has format %d, which needs a newer Berth", path, loaded.Format)
	}
	if err != nil {
		return fmt.Errorf("read %s: %w", path, err)
	}
	if svc.template, err = m.Shells.LoadTemplate(m.getServicePath(id, templateExtension)); err != nil {
		return err
	}
	svc.definition = &loaded
	return nil
}

func (m *Manager) deleteService(id string) error {
	for _, extension := range []string{definitionExtension, templateExtension} {
		if err := os.Remove(m.getServicePath(id, extension)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("delete the service's definition: %w", err)
		}
	}
	return nil
}

// ListServiceIDs returns the ids of the services that are defined in dir.
func ListServiceIDs(dir string) (ids []string) {
	entries, _ := os.ReadDir(dir) // most sandboxes have no such directory
	for _, entry := range entries {
		if id, isDefinition := strings.CutSuffix(entry.Name(), definitionExtension); isDefinition {
			ids = append(ids, id)
		}
	}
	return ids
}
