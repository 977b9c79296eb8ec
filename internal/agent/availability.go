package agent

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/berth/berth/internal/config"
)

// Availability says what an agent still needs before it can work for a profile.
type Availability struct {
	Name           string `json:"name"`
	Title          string `json:"title"`
	Installed      bool   `json:"installed" doc:"This machine has it. An image may have it instead."`
	InstallCommand string `json:"install_command"`
	HasAccess      bool   `json:"has_access" doc:"The profile has a key, a base URL or a login for it."`
	KeyVariable    string `json:"key_variable" doc:"The variable that takes its API key."`
}

// GetKeyVariable returns the usual variable for the agent's API key.
func (p *Preset) GetKeyVariable() (name string) {
	for _, variable := range p.providers[0].keyVariables {
		if strings.HasSuffix(variable, "_API_KEY") {
			name = variable
		}
	}
	return name
}

// CheckAvailability looks at the host's files and the profile's variables, and starts nothing.
func (p *Preset) CheckAvailability(profile *config.Config) Availability {
	result := Availability{Name: p.Name, Title: p.Title, InstallCommand: "npm install -g " + p.npmPackage, KeyVariable: p.GetKeyVariable()}
	host, err := loadHostSettings(p, profile)
	if err != nil { // a run reports it
		return result
	}
	_, err = exec.LookPath(p.Name)
	result.Installed = err == nil || findInstallation(p, host.home) != nil
	providers := p.providers
	if p.findProviders != nil {
		providers = p.findProviders(host)
	}
	for _, api := range providers {
		resolved, _ := resolveEndpoint(api, host, func(name string) bool { return profile.Terminal.Env[name] != "" }) // as above
		result.HasAccess = result.HasAccess || resolved.keyVariable+resolved.baseURL != ""
	}
	// Sandboxes can write the login, so it is not opened.
	loginInfo, err := os.Lstat(filepath.Join(profile.Dir(), config.AgentsSubdir, p.Name, loginDirName, p.login.fileName))
	result.HasAccess = result.HasAccess || err == nil && loginInfo.Size() > int64(len("{}\n"))
	return result
}
