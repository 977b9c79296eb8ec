package sandbox

import (
	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backend/registry"
	"github.com/berth/berth/internal/config"
)

// Layout says where a sandbox runs and where its files are. The profile cannot tell,
// since a sandbox keeps the backend and options that it was created with.
type Layout struct {
	backend.Capabilities
	// MayFallBack means that the sandbox does not exist, and gets another backend if this machine forbids this one.
	MayFallBack bool
	Spec        backend.Spec
	// IsStorageOnHost means that the sandbox's files are on this machine, so it can mount others from there.
	IsStorageOnHost bool
	// Settings are the profile's, beneath those stored with the sandbox and the options.
	Settings *config.Config
}

// ReadLayout describes the sandbox that options select as it is, without asking its
// engine. Spec is the zero value until the sandbox is created.
func ReadLayout(options Options) (Layout, error) {
	_, layout, err := loadLayout(options, ExistingOnly)
	return layout, err
}

// PredictLayout describes the sandbox that options select as the next call will find it, without asking its engine.
func PredictLayout(options Options) (Layout, error) {
	sandbox, layout, err := loadLayout(options, CreateIfMissing)
	switch {
	case err != nil:
		return layout, err
	case sandbox.IsStored():
		layout.Spec, err = sandbox.buildDesiredSpec(false)
	default:
		layout.Spec, err = sandbox.buildConfiguredSpec()
	}
	layout.Capabilities = sandbox.driver.Capabilities(layout.Spec)
	return layout, err
}

func loadLayout(options Options, mode Mode) (resolvedSandbox, Layout, error) {
	options.Warn = nil // opening the sandbox reports the warnings
	client, err := LoadClient(options, mode)
	if err != nil {
		return resolvedSandbox{}, Layout{}, err
	}
	sandbox, err := client.resolveOrNew()
	if err != nil {
		return resolvedSandbox{}, Layout{}, err
	}
	mayFallBack := !sandbox.IsStored() && registry.SelectCandidate(sandbox.settings).IsProvisional
	layout := Layout{Capabilities: sandbox.getCapabilities(), MayFallBack: mayFallBack, Spec: sandbox.Sandbox.Spec, Settings: sandbox.settings}
	storage, _ := sandbox.locateStorage() // a call reports a damaged driver state
	layout.IsStorageOnHost = storage.OnHost
	return sandbox, layout, nil
}
