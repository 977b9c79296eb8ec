package sandbox

import (
	"maps"
	"strings"
	"testing"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
)

func TestComputeDrift(t *testing.T) {
	current := backend.Stored{Spec: backend.Spec{
		Image: "a", Network: config.NetworkAllowlist, Allow: []string{"a.test", "b.test"}, HostUser: true,
		Volumes: []config.Volume{{Source: "/s", Target: "/t", ReadOnly: true}}, Limits: backend.Limits{CPU: 1, DiskMB: 100},
	}, Limits: backend.Limits{CPU: 1}}
	writable := []config.Volume{{Source: "/s", Target: "/t"}}
	for name, c := range map[string]struct {
		change     func(*backend.Spec)
		keys       string
		isRejected bool
	}{
		"an empty list for none":         {func(s *backend.Spec) { s.ExtraArgs = []string{} }, "", false},
		"a limit in force, now explicit": {func(s *backend.Spec) { s.ExplicitKeys = []string{config.KeyCPU} }, "", false},
		"a dropped limit, now explicit":  {func(s *backend.Spec) { s.ExplicitKeys = []string{config.KeyDisk} }, config.KeyDisk, false},
		"a shorter allowlist":            {func(s *backend.Spec) { s.Allow = s.Allow[:1] }, config.KeyNetworkAllow, false},
		"a longer allowlist":             {func(s *backend.Spec) { s.Allow = []string{"c.test"} }, config.KeyNetworkAllow, true},
		"no network":                     {func(s *backend.Spec) { s.Network, s.Allow = config.NetworkNone, nil }, config.KeyNetwork, false},
		"an open network":                {func(s *backend.Spec) { s.Network = config.NetworkOpen }, config.KeyNetwork, true},
		"no volume":                      {func(s *backend.Spec) { s.Volumes = nil }, config.KeyVolumes, false},
		"a writable volume":              {func(s *backend.Spec) { s.Volumes = writable }, config.KeyVolumes, true},
		"root":                           {func(s *backend.Spec) { s.HostUser = false }, config.KeyRunAsHostUser, true},
		"a workspace in memory":          {func(s *backend.Spec) { s.InMemory = true }, config.KeyPersistent, true},
		"an image":                       {func(s *backend.Spec) { s.Image = "b" }, config.KeyImage, true},
	} {
		desired := current.Spec
		c.change(&desired)
		if d := computeDrift(desired, current); strings.Join(d.keys, " ") != c.keys || (d.rejectionReason != "") != c.isRejected {
			t.Errorf("%s: got %+v", name, d)
		}
	}
}

func TestMergeSettings(t *testing.T) {
	stored := map[string]string{
		config.KeyCPU: "1", config.KeyEnv: `{"A":"1","B":"1"}`, config.KeyVolumes: `["/a:/a","/b:/b"]`, config.KeyExtraArgs: `["-e","A"]`,
	}
	options := map[string]string{
		config.KeyCPU: "2", config.KeyEnv: `{"B":"2"}`, config.KeyVolumes: `["/a:/a:ro"]`, config.KeyExtraArgs: `["-e","B"]`,
	}
	expected := map[string]string{
		config.KeyCPU: "2", config.KeyEnv: `{"A":"1","B":"2"}`, config.KeyVolumes: `["/b:/b","/a:/a:ro"]`,
		config.KeyExtraArgs: `["-e","A","-e","B"]`,
	}
	for range 2 { // the same options again change nothing
		if stored = mergeSettings(stored, options); !maps.Equal(stored, expected) {
			t.Errorf("got %v", stored)
		}
	}
}
