package config

import (
	"fmt"
	"path"
	"strings"

	"github.com/berth/berth/internal/fstree"
)

// Volume is one mount in a sandbox.
type Volume struct {
	// Source is a host path, or the name of one of the engine's volumes.
	Source   string `json:"source"`
	Target   string `json:"target"`
	ReadOnly bool   `json:"read_only,omitempty"`
	// Relabel is z or Z, if the user asked for an SELinux label.
	Relabel string `json:"relabel,omitempty"`
}

// An agent's directories are below AgentsSubdir in the profile's directory, and are mounted below AgentMountRoot.
const (
	AgentsSubdir   = "agents"
	AgentMountRoot = "/opt/berth"
)

// IsAgentMount reports whether Berth added the volume for an agent's program or login.
func (v Volume) IsAgentMount() bool {
	relativePath, isBelowRoot := strings.CutPrefix(v.Target, AgentMountRoot+"/")
	return isBelowRoot && strings.HasSuffix(v.Source, "/"+AgentsSubdir+"/"+relativePath)
}

// IsNamed reports whether the source is a volume of the engine's.
func (v Volume) IsNamed() bool {
	return !strings.Contains(v.Source, "/") && !strings.ContainsAny(v.Source[:1], ".~")
}

// ParseVolume reads `host:container[:options]`. The host path may hold colons.
func ParseVolume(spec string) (Volume, error) {
	at := strings.LastIndex(spec, ":/")
	if at < 1 {
		return Volume{}, fmt.Errorf("%.200q must be host:container[:ro], with an absolute path in the container", spec)
	}
	target, options, _ := strings.Cut(spec[at+1:], ":")
	v := Volume{Source: spec[:at], Target: path.Clean(target)}
	if v.Target == "/" || fstree.IsWithin(v.Target, "/.berth") {
		return v, fmt.Errorf("%.200q cannot be mounted at %s", spec, v.Target)
	}
	for option := range strings.SplitSeq(options, ",") {
		switch option {
		case "ro", "readonly":
			v.ReadOnly = true
		case "z", "Z":
			v.Relabel = option
		case "", "rw", "cached", "delegated", "consistent":
		default:
			return v, fmt.Errorf("%.200q has the unknown option %q; use ro, rw, z or Z", spec, option)
		}
	}
	return v, nil
}
