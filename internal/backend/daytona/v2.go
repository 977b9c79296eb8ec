package daytona

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/berth/berth/internal/backend/cloud"
	"github.com/berth/berth/internal/config"
)

const (
	// v2Host serves version 2 of the API.
	v2Host = "api.daytona.com"
	// maxRunTime is the longest lifetime timeout of a standard plan. The timeout cannot be disabled, and defaults to five minutes.
	maxRunTime = 24 * time.Hour
	// vCPUsPerCore converts container_cpu, which counts vCPUs, to the API's cores.
	vCPUsPerCore = 2
)

// platformV2 is the API at v2Host, which finds a sandbox by its ID.
type platformV2 struct{ client }

// v2Record ties a machine to version 2. It is written before the sandbox is requested, so that a repeated request creates no second one.
type v2Record struct {
	Format         int    `json:"format"`
	URL            string `json:"url"`
	IdempotencyKey string `json:"idempotency_key"`
	ImageID        string `json:"image_id"`
	SandboxID      string `json:"sandbox_id,omitempty"`
}

func getRecordName(m cloud.Machine) string { return "daytona-" + m.Name + ".json" }

// readRecord returns the zero value if the machine has none.
func readRecord(m cloud.Machine) (v2Record, error) {
	return cloud.LoadRecord(m, getRecordName(m), v2Record{})
}

// v2Sandbox is what version 2 reports of a sandbox.
type v2Sandbox struct {
	ID, Name, Status, Error string
	Labels                  map[string]string
	GatewayHost             string `json:"ssh_gateway_host"`
	GatewayPort             int    `json:"ssh_gateway_port"`
}

// v2States translates the statuses that differ from version 0's states. Any other is transitional in both.
var v2States = map[string]string{"running": started, "deleting": destroying, "deleted": destroyed, "failed": failed, "lost": failed}

func (p platformV2) getSandbox(ctx context.Context, m cloud.Machine) (sandbox, error) {
	sb, err := p.fetchSandbox(ctx, m)
	return sandbox{ID: sb.ID, State: cmp.Or(v2States[sb.Status], sb.Status), ErrorReason: sb.Error, Labels: sb.Labels}, err
}

// fetchSandbox reports a sandbox that does not exist as deleted.
func (p platformV2) fetchSandbox(ctx context.Context, m cloud.Machine) (v2Sandbox, error) {
	record, err := readRecord(m)
	id := record.SandboxID
	if err == nil && id == "" {
		id, err = p.searchByName(ctx, m.Name)
	}
	if err != nil {
		return v2Sandbox{}, err
	}
	var sb v2Sandbox
	if id != "" {
		err = p.call(ctx, http.MethodGet, p.getPath(sandbox{ID: id}), nil, &sb)
	}
	if id == "" || isAPIStatus(err, http.StatusNotFound) {
		return v2Sandbox{Status: "deleted"}, nil
	}
	return sb, err
}

// searchByName finds a sandbox whose creator was killed before it stored the ID. Results may be stale, so only the ID is used.
func (p platformV2) searchByName(ctx context.Context, name string) (string, error) {
	var page struct{ Sandboxes []v2Sandbox }
	if err := p.call(ctx, http.MethodGet, "/sandboxes/search?name_prefix="+url.QueryEscape(name), nil, &page); err != nil {
		return "", err
	}
	index := slices.IndexFunc(page.Sandboxes, func(sb v2Sandbox) bool { return sb.Name == name && sb.Status != "deleted" })
	if index < 0 {
		return "", nil
	}
	return page.Sandboxes[index].ID, nil
}

func (p platformV2) createSandbox(ctx context.Context, m cloud.Machine) error {
	record, err := readRecord(m)
	if err != nil {
		return err
	}
	if record.IdempotencyKey == "" || record.SandboxID != "" { // otherwise an interrupted request is replayed
		record = v2Record{Format: 1, URL: p.baseURL, IdempotencyKey: rand.Text()}
		if record.ImageID, err = p.buildImage(ctx, m); err != nil {
			return err
		}
		if err := cloud.SaveRecord(m, getRecordName(m), record); err != nil {
			return err
		}
	}
	var created struct{ ID string }
	if err := p.call(ctx, http.MethodPost, "/sandboxes", p.newCreateRequest(m, record), &created); err != nil {
		return err
	}
	record.SandboxID = created.ID
	return cloud.SaveRecord(m, getRecordName(m), record)
}

// buildImage returns the ID of an anonymous image, which Daytona deletes once it is unused.
func (p platformV2) buildImage(ctx context.Context, m cloud.Machine) (string, error) {
	p.reportPreparing(m)
	request := map[string]any{"dockerfile": formatDockerfile(m)}
	if region, _ := p.Config.Lookup("DAYTONA_TARGET"); region != "" {
		request["builder_sandbox"] = map[string]string{"region_id": region}
	}
	var image struct{ ID, Status, Error string }
	if err := p.call(ctx, http.MethodPost, "/images", request, &image); err != nil {
		return "", err
	}
	err := pollUntil(ctx, stateTimeout, func() (bool, error) {
		if err := p.call(ctx, http.MethodGet, "/images/"+url.PathEscape(image.ID), nil, &image); err != nil {
			return false, err
		}
		if image.Status == "failed" {
			return false, fmt.Errorf("daytona cannot build an image from %s: %.300s", m.Image, image.Error)
		}
		return image.Status == "ready", nil
	})
	if errors.Is(err, errTimeout) {
		err = fmt.Errorf("daytona's build of %s is still %s after %v", m.Image, image.Status, stateTimeout)
	}
	return image.ID, err
}

// v2Policy is a network policy, as it is requested and as it is reported.
type v2Policy struct {
	BlockAll bool     `json:"block_all"`
	Blocks   []string `json:"allow_cidrs,omitempty"`
	Domains  []string `json:"allow_domains,omitempty"`
}

func isRestricted(m cloud.Machine) bool { return m.Offline || len(m.Blocks)+len(m.Domains) > 0 }

func (p platformV2) newCreateRequest(m cloud.Machine, record v2Record) map[string]any {
	action := "stop"
	if m.Disposable {
		action = "delete"
	}
	lifecycle := map[string]any{"timeout_seconds": int(maxRunTime.Seconds()), "on_timeout": action, "idle_expiry_seconds": -1}
	if m.Idle > 0 {
		lifecycle["idle_expiry_seconds"] = int(m.Idle.Seconds())
		lifecycle["on_idle_timeout"] = action
	}
	request := map[string]any{
		"name": m.Name, "user": "root", "labels": m.Labels, "image": record.ImageID, "idempotency_key": record.IdempotencyKey,
		"cores_max": m.Limits.CPU / vCPUsPerCore, "memory_max_mib": m.Limits.MemoryMB, "disk_max_mib": m.Limits.DiskMB,
		"persistent": !m.Disposable, "lifecycle_policy": lifecycle,
	}
	if isRestricted(m) {
		request["network_policy"] = v2Policy{true, m.Blocks, m.Domains}
	}
	if region, _ := p.Config.Lookup("DAYTONA_TARGET"); region != "" {
		request["region_id"] = region
	}
	return request
}

func (platformV2) getPath(sb sandbox) string { return "/sandboxes/" + url.PathEscape(sb.ID) }

func (p platformV2) checkPolicy(ctx context.Context, m cloud.Machine, sb sandbox) (bool, error) {
	if !isRestricted(m) {
		return true, nil
	}
	var policy struct {
		Desired, Applied *v2Policy
		Error            string
	}
	if err := p.call(ctx, http.MethodGet, p.getPath(sb)+"/network-policy", nil, &policy); err != nil {
		return false, err
	}
	// Daytona removes duplicates, and may report one address without its prefix length.
	isWithinRequest := func(rules *v2Policy) bool {
		return rules != nil && rules.BlockAll &&
			!slices.ContainsFunc(rules.Domains, func(domain string) bool { return !slices.Contains(m.Domains, domain) }) &&
			!slices.ContainsFunc(rules.Blocks, func(block string) bool {
				return !slices.Contains(m.Blocks, block) && !slices.Contains(m.Blocks, block+"/32")
			})
	}
	if policy.Error != "" || !isWithinRequest(policy.Desired) {
		return false, config.Errorf(config.KeyNetwork, "daytona did not apply the policy: %.300s", cmp.Or(policy.Error, "it reports another one"))
	}
	return isWithinRequest(policy.Applied), nil
}

// grantLogin mints a token that opens only SSH to this sandbox. The gateway would also take the API key, which opens everything.
func (p platformV2) grantLogin(ctx context.Context, m cloud.Machine, lifetime time.Duration) (login, error) {
	sb, err := p.fetchSandbox(ctx, m)
	if err != nil {
		return login{}, err
	}
	if sb.GatewayHost == "" {
		return login{}, fmt.Errorf("daytona reports no SSH gateway for the sandbox %s, which is %s", m.Name, sb.Status)
	}
	var grant struct {
		Token string `json:"access_token"`
	}
	request := map[string]any{"operations": []string{"ssh"}, "ports": []int{}, "ttl_seconds": int(lifetime.Seconds())}
	err = p.call(ctx, http.MethodPost, p.getPath(sandbox{ID: sb.ID})+"/access-token", request, &grant)
	return login{user: sb.ID + "#" + grant.Token, host: sb.GatewayHost, port: strconv.Itoa(cmp.Or(sb.GatewayPort, 22))}, err
}
