package sandbox

import (
	"cmp"
	"io"
	"path/filepath"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backend/registry"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/guestbin"
	"github.com/berth/berth/internal/sandbox/store"
)

// ProgramSources is what the guest and egress programs are compiled from where they are not
// embedded. Only the module's root can embed go.mod, so package berth sets it during initialization.
var ProgramSources guestbin.Sources

// Profile is a profile's settings with a caller's options. It creates clients of the profile's sandboxes.
type Profile struct {
	Options  Options
	Config   *config.Config
	Backends registry.Registry
}

// LoadProfile reads the profile that options name.
func LoadProfile(options Options) (Profile, error) {
	profile := Profile{Options: options, Backends: registry.Default}
	home, err := config.FindHome(options.Home, options.Profile)
	if err != nil {
		return Profile{}, err
	}
	if options.NoConfig {
		profile.Config = config.LoadDefaults(home)
		return profile, nil
	}
	if profile.Config, err = LoadSettings(home); err != nil {
		return Profile{}, err
	}
	options.reportWarnings(profile.Config.Warnings...)
	return profile, nil
}

// ApplyOptions returns the settings of a new sandbox, and the options as text by key.
func (p Profile) ApplyOptions() (settings *config.Config, overrides map[string]string, err error) {
	if overrides, err = p.Options.formatOverrides(p.Config); err != nil {
		return nil, nil, err
	}
	settings, err = p.Config.With(config.FromFlag, overrides)
	return settings, overrides, err
}

func newProgramResolver(home config.Home, progress io.Writer) guestbin.Resolver {
	return guestbin.Resolver{Sources: ProgramSources, Cache: filepath.Join(home.CacheDir(), "guests"), Progress: progress}
}

// NewHost returns what a backend gets from the host under settings.
func (p Profile) NewHost(settings *config.Config) backend.Host {
	progress := cmp.Or(p.Options.Progress, io.Discard)
	programs := newProgramResolver(settings.Home, progress)
	return backend.Host{
		Config: settings, Guest: programs.GuestPath, Egress: programs.EgressPath, Progress: progress, WorkingDir: p.Options.Dir,
		LayersProgram: programs.LayersPath, ImagesProgram: programs.ImagesPath,
	}
}

// NewBackend returns the named backend under the profile's own settings.
func (p Profile) NewBackend(name string) (backend.Backend, error) {
	return p.Backends.NewBackend(name, p.NewHost(p.Config))
}

// Mode says whether a client may create its sandbox.
type Mode bool

// The modes of NewClient.
const (
	CreateIfMissing Mode = true
	ExistingOnly    Mode = false
)

// NewClient returns a client of the sandbox that the options select. It checks for no sandbox, and starts none.
func (p Profile) NewClient(mode Mode) (*Client, error) {
	settings, overrides, err := p.ApplyOptions()
	if err != nil {
		return nil, err
	}
	p.Options.reportWarnings(settings.Warnings[len(p.Config.Warnings):]...)
	id, projectCopy, err := p.resolveIdentity(settings, mode)
	if err != nil {
		return nil, err
	}
	if err := p.Options.getUpdate().validateForNewSandbox(); err != nil {
		return nil, err
	}
	p.Options.ensureExpirer(id.GetExpiryIndex())
	if mode == CreateIfMissing && !settings.Terminal.PersistAcrossProcesses {
		id = id.NewPrivate()
	}
	client := newClient(p, id, overrides, mode)
	client.resolver.projectCopy = projectCopy
	if mode == ExistingOnly {
		client.fallbackErr = id.CheckFallback(p.Options.getSelector(), settings)
	} else if !id.IsPrivate() {
		client.clearFallbackMarkers = func() { id.ClearFallbackMarkers(p.Options.getSelector(), settings) }
	}
	return client, nil
}

// NewClientOf returns a client of a known sandbox, which overrides no setting.
func (p Profile) NewClientOf(id store.Identity) *Client { return newClient(p, id, nil, ExistingOnly) }

// LoadClient is LoadProfile and then NewClient.
func LoadClient(options Options, mode Mode) (*Client, error) {
	profile, err := LoadProfile(options)
	if err != nil {
		return nil, err
	}
	return profile.NewClient(mode)
}

// ClaimShell is store.Identity.ClaimShell for the sandbox that options select.
func ClaimShell(options Options) (name string, release func(), err error) {
	options.Warn = nil // opening the sandbox reports the warnings
	client, err := LoadClient(options, CreateIfMissing)
	if err != nil {
		return "", nil, err
	}
	return client.Identity.ClaimShell()
}
