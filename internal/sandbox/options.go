package sandbox

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/shellword"
)

// Options are berth.Options, which documents them and converts to this type.
type Options struct {
	Home, Profile, Task, Dir string
	MountDir, CopyDir        bool
	Include                  []string
	NoProject                bool

	Backend, Image, Cwd string
	Env                 map[string]string
	Volumes             []string
	Network             string
	CPU                 float64
	MemoryMB            int
	Allow               []string
	Secrets             map[string][]string
	SecretValues        map[string]string
	Settings            map[string]string
	NoConfig, AsIs      bool

	Labels, Annotations map[string]string
	TTL                 time.Duration
	OnExpiry            string
	AutoResume          bool

	Progress io.Writer
	Warn     func(string)
	ReapWith string

	ShareConnection bool
}

func (o Options) reportWarnings(warnings ...string) {
	for _, warning := range warnings {
		if o.Warn != nil {
			o.Warn(warning)
		}
	}
}

// FormatSelectorFlags returns the flags, each after a space, by which a later command in the same directory selects the same sandbox.
func FormatSelectorFlags(options Options) (flags string) {
	for _, flag := range []struct{ name, value string }{{"--profile", options.Profile}, {"--task", options.Task}} {
		if !shellword.IsName("_" + strings.NewReplacer("-", "", ".", "").Replace(flag.value)) {
			flag.value = shellword.Quote(flag.value)
		}
		if flag.value != "" && (flag.name != "--task" || flag.value != "default") {
			flags += " " + flag.name + " " + flag.value
		}
	}
	return flags
}

// formatOverrides returns the options as text, by their keys' full names.
func (o Options) formatOverrides(profile *config.Config) (map[string]string, error) {
	overrides := map[string]string{
		config.KeyBackend: o.Backend, config.KeyImage: o.Image, config.KeyCwd: o.Cwd, config.KeyNetwork: o.Network,
	}
	if o.CPU != 0 {
		overrides[config.KeyCPU] = strconv.FormatFloat(o.CPU, 'f', -1, 64)
	}
	if o.MemoryMB != 0 {
		overrides[config.KeyMemory] = strconv.Itoa(o.MemoryMB)
	}
	if len(o.Env) > 0 {
		overrides[config.KeyEnv] = encodeJSON(o.Env)
	}
	if len(o.Allow) > 0 {
		overrides[config.KeyNetworkAllow] = encodeJSON(o.Allow)
	}
	if len(o.Secrets) > 0 {
		if err := o.checkSecretNames(profile); err != nil {
			return nil, err
		}
		overrides[config.KeySecrets] = encodeJSON(o.Secrets)
	}
	if len(o.Volumes) > 0 {
		volumes, err := o.resolveVolumes()
		if err != nil {
			return nil, err
		}
		overrides[config.KeyVolumes] = encodeJSON(volumes)
	}
	for name, text := range o.Settings {
		key, err := profile.Key(name)
		if err != nil {
			return nil, err
		}
		if key.Name == config.KeyVolumes && text != "" {
			text = mergeValue(key.Name, overrides[key.Name], text)
		}
		overrides[key.Name] = text
	}
	maps.DeleteFunc(overrides, func(_, text string) bool { return text == "" })
	return overrides, nil
}

// resolveVolumes returns Volumes with each relative source made absolute.
func (o Options) resolveVolumes() (volumes []string, err error) {
	for _, text := range o.Volumes {
		volume, err := config.ParseVolume(text)
		if err == nil && !volume.IsNamed() && !filepath.IsAbs(text) && !strings.HasPrefix(text, "~") {
			source, err := filepath.Abs(filepath.Join(o.Dir, volume.Source))
			if err != nil {
				return nil, fmt.Errorf("resolve the volume %s: %w", text, err)
			}
			text = source + strings.TrimPrefix(text, volume.Source)
		}
		volumes = append(volumes, text)
	}
	return volumes, nil
}

func encodeJSON[T map[string]string | map[string][]string | []string](value T) string {
	text, _ := json.Marshal(value) // strings always encode
	return string(text)
}
