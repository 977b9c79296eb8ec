package daytona

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/berth/berth/internal/backend/cloud"
	"github.com/berth/berth/internal/config"
)

// maxV0Blocks is the most entries that networkAllowList takes.
const maxV0Blocks = 10

// platformV0 is the API at app.daytona.io, which finds a sandbox by its name.
type platformV0 struct{ client }

// firewall is a sandbox's network policy, as it is requested and as it is reported.
type firewall struct {
	BlockAll bool   `json:"networkBlockAll,omitempty"`
	Blocks   string `json:"networkAllowList,omitempty"`
	Domains  string `json:"domainAllowList,omitempty"`
}

func newFirewall(m cloud.Machine) firewall {
	return firewall{m.Offline, strings.Join(m.Blocks, ","), strings.Join(m.Domains, ",")}
}

func (p platformV0) getSandbox(ctx context.Context, m cloud.Machine) (sandbox, error) {
	var sb sandbox
	err := p.call(ctx, http.MethodGet, "/sandbox/"+m.Name, nil, &sb)
	if isAPIStatus(err, http.StatusNotFound) {
		return sandbox{State: destroyed}, nil
	}
	return sb, err
}

func (p platformV0) createSandbox(ctx context.Context, m cloud.Machine) error {
	deleteAfter := -1 // never
	if m.Disposable {
		deleteAfter = 0
	}
	type buildInfo struct {
		Dockerfile string `json:"dockerfileContent"`
	}
	target, _ := p.Config.Lookup("DAYTONA_TARGET")
	return p.call(ctx, http.MethodPost, "/sandbox", struct {
		firewall
		Name        string            `json:"name"`
		User        string            `json:"user"`
		Target      string            `json:"target,omitempty"`
		Labels      map[string]string `json:"labels"`
		BuildInfo   buildInfo         `json:"buildInfo"`
		CPU         int               `json:"cpu"`
		Memory      int               `json:"memory"`
		Disk        int               `json:"disk"`
		StopAfter   int               `json:"autoStopInterval"`
		DeleteAfter int               `json:"autoDeleteInterval"`
	}{
		newFirewall(m), m.Name, "root", target, m.Labels, buildInfo{formatDockerfile(m)},
		int(m.Limits.CPU), m.Limits.MemoryMB >> 10, m.Limits.DiskMB >> 10, int(math.Ceil(m.Idle.Minutes())), deleteAfter,
	}, nil)
}

func (platformV0) getPath(sb sandbox) string { return "/sandbox/" + sb.ID }

func (p platformV0) checkPolicy(_ context.Context, m cloud.Machine, sb sandbox) (bool, error) {
	if expected := newFirewall(m); expected != (firewall{}) && sb.firewall != expected {
		return false, config.Errorf(config.KeyNetwork, "daytona did not apply the policy; your organisation's tier may not allow one of its own")
	}
	return true, nil
}

// grantLogin takes only a host and a port from the API's `ssh [-p PORT] TOKEN@HOST`, which is never run.
func (p platformV0) grantLogin(ctx context.Context, m cloud.Machine, lifetime time.Duration) (login, error) {
	var grant struct{ Token, SSHCommand string }
	path := fmt.Sprintf("/sandbox/%s/ssh-access?expiresInMinutes=%.0f", m.Name, lifetime.Minutes())
	err := p.call(ctx, http.MethodPost, path, nil, &grant)
	return parseSSHCommand(grant.Token, grant.SSHCommand), err
}

func parseSSHCommand(token, command string) login {
	parsed := login{user: token, port: "22"}
	words := strings.Fields(command)
	for i, word := range words {
		if host, found := strings.CutPrefix(word, token+"@"); found {
			parsed.host = host
		} else if word == "-p" && i+1 < len(words) {
			parsed.port = words[i+1]
		}
	}
	return parsed
}
