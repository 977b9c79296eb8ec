package e2b

import (
	"cmp"
	"errors"
	"net/http"
	"strconv"
	"strings"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/e2b/endpoint"
	"github.com/berth/berth/internal/preview"
)

const (
	sandboxIDHeader    = "E2b-Sandbox-Id"
	sandboxPortHeader  = "E2b-Sandbox-Port"
	accessTokenHeader  = "X-Access-Token"           //nolint:gosec // the name of a header
	trafficTokenHeader = "E2b-Traffic-Access-Token" //nolint:gosec // the name of a header
)

// IsSandboxRequest reports whether r addresses a port of an E2B sandbox, by its host name or its headers.
func (h *Handler) IsSandboxRequest(r *http.Request) bool {
	id, _ := h.parseTarget(r)
	return id != ""
}

// parseTarget returns the sandbox and the port that r addresses. The host name takes precedence over the headers.
func (h *Handler) parseTarget(r *http.Request) (id, port string) {
	label, domain, _ := strings.Cut(strings.ToLower(r.Host), ".")
	port, id, _ = strings.Cut(label, "-")
	if isID(id) && trimPort(domain) == trimPort(h.options.Domain) {
		return id, port
	}
	if id = r.Header.Get(sandboxIDHeader); id == "" { // a signed URL names no sandbox, and is valid only for envdPort
		return "", ""
	}
	return id, r.Header.Get(sandboxPortHeader)
}

func trimPort(host string) string {
	name, _, _ := strings.Cut(host, ":")
	return name
}

// convertUnreachableError gives a sandbox that has ended or is paused the status and the words by which the SDKs recognize that.
func convertUnreachableError(err error) error {
	switch {
	case errors.Is(err, berth.ErrNoSandbox):
		return newError(http.StatusBadGateway, "The sandbox was not found")
	case errors.Is(err, berth.ErrPaused):
		return newError(http.StatusBadGateway, "The sandbox was not found among the running ones, because it is paused; connect resumes it")
	}
	return err
}

// serveSandbox authenticates a request for a sandbox's port, and passes it to that port's service or into the sandbox.
func (h *Handler) serveSandbox(w http.ResponseWriter, r *http.Request) error {
	id, portText := h.parseTarget(r)
	port, err := strconv.ParseUint(cmp.Or(portText, strconv.Itoa(envdPort)), 10, 16)
	if err != nil || port == 0 {
		return newInvalidError("the sandbox port must be from 1 to 65535, not %.20q", portText)
	}
	service, isService := h.services[int(port)]
	if isService && allowAnyOrigin(w, r) {
		return nil
	}
	if id == "" {
		if id, err = h.findSigner(r); err != nil {
			return err
		}
	}
	target, err := h.acquireSandbox(id)
	if err != nil {
		return convertUnreachableError(err)
	}
	defer target.release()
	if err := authorizePortRequest(r, target.state, int(port)); err != nil {
		return err
	}
	if target.isPaused() {
		if err := h.resumeForTraffic(r.Context(), target); err != nil {
			return convertUnreachableError(err)
		}
	}
	if !isService {
		proxyPort(w, r, target, int(port))
		return nil
	}
	described := &endpoint.Sandbox{
		ID: id, Client: target.client, DefaultUser: target.state.User, Workdir: target.state.Workdir, SearchPath: target.state.SearchPath,
		CPUCount: target.state.getCPUCount(), MemoryMB: target.state.Limits.MemoryMB, DiskMB: target.state.Limits.DiskMB,
	}
	service.ServeHTTP(w, r.WithContext(endpoint.NewContext(r.Context(), described)))
	return nil
}

// allowAnyOrigin lets a web page that has a token or a signed URL use it, as E2B does. It responds to a preflight, which has neither.
func allowAnyOrigin(w http.ResponseWriter, r *http.Request) (isPreflight bool) {
	if r.Header.Get("Origin") == "" {
		return false
	}
	w.Header().Set("Access-Control-Allow-Origin", "*")
	w.Header().Set("Access-Control-Expose-Headers", "*")
	if r.Method != http.MethodOptions {
		return false
	}
	w.Header().Set("Access-Control-Allow-Methods", "*")
	w.Header().Set("Access-Control-Allow-Headers", "*, Authorization")
	w.WriteHeader(http.StatusNoContent)
	return true
}

// proxyPort forwards r into the sandbox, without the headers that were for this server.
func proxyPort(w http.ResponseWriter, r *http.Request, target *sandbox, port int) {
	r = r.Clone(r.Context())
	for _, header := range []string{sandboxIDHeader, sandboxPortHeader, trafficTokenHeader} {
		r.Header.Del(header)
	}
	if mask := target.state.Network.MaskRequestHost; mask != "" {
		r.Host = strings.ReplaceAll(mask, "${PORT}", strconv.Itoa(port))
	}
	preview.ProxyPort(w, r, target.client, port)
}

// findSigner returns the ID of the sandbox whose token signed the URL of r, since such a URL names no sandbox.
func (h *Handler) findSigner(r *http.Request) (string, error) {
	if isSignedRequest(r) {
		candidates, err := h.listSandboxes(r.Context(), nil)
		if err != nil {
			return "", err
		}
		for _, candidate := range candidates {
			if isSignedWith(r, candidate.state.AccessToken) {
				return candidate.info.Task, nil
			}
		}
	}
	return "", newError(http.StatusUnauthorized, "invalid signature")
}

// authorizePortRequest checks the token or the signature that port requires.
func authorizePortRequest(r *http.Request, state sandboxState, port int) error {
	hasAccessToken := isSameSecret(r.Header.Get(accessTokenHeader), state.AccessToken)
	hasTrafficToken := isSameSecret(r.Header.Get(trafficTokenHeader), state.TrafficToken)
	switch {
	case port != envdPort && port != interpreterPort:
		if isFalse(state.Network.AllowPublicTraffic) && !hasTrafficToken {
			return newError(http.StatusForbidden, "the sandbox does not allow public traffic; send its token in %s", trafficTokenHeader)
		}
		return nil
	case hasAccessToken:
		return nil
	case port == envdPort && isSignedRequest(r) && isSignedWith(r, state.AccessToken):
		return checkSignatureExpiration(r)
	// The SDKs send only the traffic token to the routes that manage contexts, none of which runs the caller's code.
	case port == interpreterPort && hasTrafficToken && (r.URL.Path == "/contexts" || strings.HasPrefix(r.URL.Path, "/contexts/")):
		return nil
	}
	return newError(http.StatusUnauthorized, "send this sandbox's access token in %s, or a URL that was signed with it", accessTokenHeader)
}
