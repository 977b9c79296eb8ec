package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
)

// v2Prefix is the path of version 2 of the API, which shares the gateway and none of the sandboxes.
const v2Prefix = "/v2"

// v2Statuses translates the states that differ from version 0's.
var v2Statuses = map[string]string{
	"creating": "booting", "starting": "booting", "started": "running", "destroying": "deleting", "destroyed": "deleted",
	"error": "failed", "build_failed": "failed",
}

// v2Request is the part of a create request that the stand-in acts on.
type v2Request struct {
	Name, Image    string
	Labels         map[string]string
	Persistent     bool
	IdempotencyKey string          `json:"idempotency_key"`
	MemoryMiB      int             `json:"memory_max_mib"`
	NetworkPolicy  json.RawMessage `json:"network_policy"`
}

type handler func(*daytonaSandbox, *http.Request) (int, any)

func (d *daytona) registerV2(mux *http.ServeMux) {
	route := func(method, path string, handle handler) {
		mux.HandleFunc(method+" "+v2Prefix+path, func(w http.ResponseWriter, r *http.Request) {
			d.mu.Lock()
			defer d.mu.Unlock()
			id := r.PathValue("id")
			status := http.StatusNotFound
			body := any("sandbox not found")
			if r.Header.Get("Authorization") != "Bearer "+secret {
				status = http.StatusUnauthorized
				body = "Invalid credentials"
			} else if sb := d.sandboxes[id]; id == "" || sb != nil && sb.v2 != nil {
				status, body = handle(sb, r)
			}
			if sb, isSandbox := body.(*daytonaSandbox); isSandbox {
				body = d.describeV2(sb)
			}
			if status >= http.StatusBadRequest {
				code := strings.ToUpper(strings.ReplaceAll(http.StatusText(status), " ", "_"))
				body = map[string]any{"code": code, "message": body, "source": "DAYTONA_API"}
			}
			w.WriteHeader(status)
			_ = json.NewEncoder(w).Encode(body)
		})
	}
	route("POST", "/images", buildImage)
	route("GET", "/images/{image...}", getImage)
	route("POST", "/sandboxes", d.createV2)
	route("GET", "/sandboxes/search", d.searchV2)
	route("GET", "/sandboxes/{id}", func(sb *daytonaSandbox, _ *http.Request) (int, any) { return http.StatusOK, sb })
	route("GET", "/sandboxes/{id}/network-policy", func(sb *daytonaSandbox, _ *http.Request) (int, any) {
		return http.StatusOK, map[string]any{"desired": sb.v2.NetworkPolicy, "applied": sb.v2.NetworkPolicy}
	})
	route("POST", "/sandboxes/{id}/start", requirePersistent(d.newTransitionHandler("starting", "started", "start")))
	route("POST", "/sandboxes/{id}/stop", requirePersistent(d.newTransitionHandler("stopping", "stopped", "stop", "--time", "0")))
	route("DELETE", "/sandboxes/{id}", d.newTransitionHandler("destroying", "destroyed", "rm", "--force"))
	route("POST", "/sandboxes/{id}/access-token", func(sb *daytonaSandbox, r *http.Request) (int, any) {
		var request struct{ Operations []string }
		if json.NewDecoder(r.Body).Decode(&request) != nil || !slices.Equal(request.Operations, []string{"ssh"}) {
			return http.StatusBadRequest, "the stand-in grants only ssh"
		}
		token := newID("token.")
		sb.token = sb.ID + "#" + token
		return http.StatusCreated, map[string]string{"access_token": token}
	})
}

func (d *daytona) describeV2(sb *daytonaSandbox) map[string]any {
	return map[string]any{
		"id": sb.ID, "name": sb.Name, "labels": sb.Labels, "status": cmp.Or(v2Statuses[sb.State], sb.State), "error": sb.ErrorReason,
		"ssh_gateway_host": d.gateway.IP.String(), "ssh_gateway_port": d.gateway.Port,
	}
}

// buildImage returns an ID that holds the base image's name in Docker.
func buildImage(_ *daytonaSandbox, r *http.Request) (int, any) {
	var request struct{ Dockerfile string }
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		return http.StatusBadRequest, err.Error()
	}
	return http.StatusAccepted, map[string]string{"id": "img_" + parseBaseImage(request.Dockerfile), "status": "pending"}
}

func getImage(_ *daytonaSandbox, r *http.Request) (int, any) {
	id := r.PathValue("image")
	if _, err := runDocker("image", "inspect", strings.TrimPrefix(id, "img_")); err != nil {
		return http.StatusOK, map[string]string{"id": id, "status": "failed", "error": err.Error()}
	}
	return http.StatusOK, map[string]string{"id": id, "status": "ready"}
}

func (d *daytona) createV2(_ *daytonaSandbox, r *http.Request) (int, any) {
	request := &v2Request{}
	body, err := io.ReadAll(r.Body)
	if err := errors.Join(err, json.Unmarshal(body, request)); err != nil {
		return http.StatusBadRequest, err.Error()
	}
	image, isBuilt := strings.CutPrefix(request.Image, "img_")
	if !isBuilt {
		return http.StatusNotFound, "image not found"
	}
	for _, earlier := range d.sandboxes {
		if earlier.v2 != nil && earlier.v2.IdempotencyKey == request.IdempotencyKey {
			return http.StatusAccepted, earlier
		}
	}
	sb := &daytonaSandbox{ID: newID("daytona-"), Name: request.Name, Labels: request.Labels, v2: request}
	d.sandboxes[sb.ID] = sb
	d.startTransition(sb, "creating", "started", "error", func() error {
		return launchContainer(sb.ID, image, []string{"sleep", "86400"}, request.MemoryMiB, body)
	})
	return http.StatusAccepted, sb
}

func (d *daytona) searchV2(_ *daytonaSandbox, r *http.Request) (int, any) {
	found := []any{}
	for _, sb := range d.sandboxes {
		if sb.v2 != nil && strings.HasPrefix(sb.Name, r.FormValue("name_prefix")) {
			found = append(found, d.describeV2(sb))
		}
	}
	return http.StatusOK, map[string]any{"sandboxes": found}
}

func requirePersistent(handle handler) handler {
	return func(sb *daytonaSandbox, r *http.Request) (int, any) {
		if !sb.v2.Persistent {
			return http.StatusConflict, "the sandbox is not persistent"
		}
		return handle(sb, r)
	}
}
