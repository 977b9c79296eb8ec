package remote

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
)

// Names are a sandbox's Name and StorageOwner in a place that other machines use too.
// Those two are unique only on one machine, since two may have the same BERTH_HOME.
type Names struct {
	Name         string `json:"name"`
	StorageOwner string `json:"keeper"`
}

// NamesOf gives names that only this state root has. If share is not empty, every
// state root with that share gives the same names to the same profile and task.
func NamesOf(s *backend.Sandbox, share string) (Names, error) {
	scope := []string{share}
	if share == "" {
		id, err := backend.LoadInstallationID(s.Home.Root)
		if err != nil {
			return Names{}, err
		}
		scope = []string{id, s.StorageOwner}
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%+q", append(scope, s.Home.Profile, s.Task)))
	return Names{StorageOwner: fmt.Sprintf("%s-%.8x", s.StorageOwner[:strings.LastIndexByte(s.StorageOwner, '-')], sum)}.ResolveFor(s), nil
}

// ResolveFor suits stored names to a sandbox. They may be those of a private sandbox that left it its files.
func (n Names) ResolveFor(s *backend.Sandbox) Names {
	n.Name = n.StorageOwner + strings.TrimPrefix(s.Name, s.StorageOwner)
	return n
}

// CheckSpec refuses the settings that no backend on another machine can honour.
func CheckSpec(spec backend.Spec, name string) error {
	refuse := func(key, reason string) error { return config.Errorf(key, "the %s backend %s", name, reason) }
	for _, v := range spec.Volumes {
		if !v.IsNamed() && !v.ReadOnly {
			return refuse(config.KeyVolumes, "cannot mount "+v.Source+"; add :ro to have it copied, or use `berth cp`")
		}
	}
	switch {
	case spec.Project != "":
		return refuse(config.KeyMountCwd, "cannot mount this machine's directories; use `berth cp`")
	case spec.HostUser:
		return refuse(config.KeyRunAsHostUser, "cannot run as this machine's user; unset it")
	case spec.KeepEntrypoint:
		return refuse(config.KeyKeepEntrypoint, "runs no ENTRYPOINT; unset it")
	case len(spec.ExtraArgs) > 0:
		return refuse(config.KeyExtraArgs, "has no `docker run` to give them to; unset it")
	}
	for _, v := range spec.Volumes {
		if v.IsNamed() {
			continue
		}
		if _, err := os.Stat(v.Source); err != nil {
			return config.Errorf(config.KeyVolumes, "%w", err)
		}
	}
	return nil
}
