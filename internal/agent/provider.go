package agent

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strings"

	"github.com/berth/berth/internal/egress/policy"
	"github.com/berth/berth/internal/secret"
	"github.com/berth/berth/internal/wire"
)

// provider is an API that serves models.
type provider struct {
	// id and settings are the provider's entry in the user's settings, if it has one.
	id       string
	settings Table
	// keyVariables may hold the API key. The first that is set wins, and the last holds a key from elsewhere.
	keyVariables []string
	urlVariable  string
	// key and baseURL are from the user's settings.
	key, baseURL string
	// defaultHost is the allowlist entry that applies without a base URL.
	defaultHost string
	// ignoresLogin means that the agent's login does not replace the key.
	ignoresLogin bool
}

// endpoint is a provider as the sandbox reaches it. Its baseURL is the sandbox's.
type endpoint struct {
	provider
	// host is an allowlist entry.
	host string
	// keyVariable is empty if there is no key.
	keyVariable string
	// secretName names the injected secret whose placeholder keyVariable holds. It is empty if the user forwards the key itself.
	secretName string
}

// formatKeyVariable names the variable for a key that the user's settings give to a provider.
func formatKeyVariable(id string) string {
	return strings.Map(func(character rune) rune {
		if character >= 'A' && character <= 'Z' || character >= '0' && character <= '9' {
			return character
		}
		return '_'
	}, "AGENT_"+strings.ToUpper(id)+"_API_KEY")
}

func (e endpoint) getPlaceholder() string {
	if e.secretName == "" {
		return ""
	}
	return secret.FormatPlaceholder(e.secretName)
}

func (e endpoint) isOnHostLoopback() bool { return strings.HasPrefix(e.host, policy.HostName+":") }

// resolveEndpoint finds the key and the address of api. isForwarded reports whether the sandbox's settings give it a variable's value.
func resolveEndpoint(api provider, host *hostSettings, isForwarded func(name string) bool) (endpoint, error) {
	resolved := endpoint{provider: api, host: api.defaultHost}
	for _, name := range api.keyVariables {
		if value := host.lookUpVariable(name); value != "" || isForwarded(name) {
			resolved.keyVariable = name
			resolved.key = value
			break
		}
	}
	if resolved.keyVariable == "" && api.key != "" {
		resolved.keyVariable = api.keyVariables[len(api.keyVariables)-1]
	}
	if resolved.keyVariable != "" && !isForwarded(resolved.keyVariable) {
		resolved.secretName = resolved.keyVariable
		// A key from the agent's files gets a name of its own, or a later caller's variable would replace it, and go to its host.
		if value, _ := host.profile.Lookup(resolved.keyVariable); value != resolved.key {
			resolved.secretName = formatKeyVariable(host.presetName + "_" + cmp.Or(api.id, "default"))
		}
	}

	baseURL := cmp.Or(api.baseURL, host.lookUpVariable(api.urlVariable))
	if baseURL == "" {
		return resolved, nil
	}
	source := "the base URL of provider " + api.id
	if api.baseURL == "" {
		source = api.urlVariable
	}
	parsed, err := url.Parse(baseURL)
	// The message omits the URL, which may hold a password.
	if err != nil || parsed.Scheme != "https" && parsed.Scheme != "http" || parsed.Hostname() == "" || parsed.User != nil {
		return endpoint{}, wire.Errorf(wire.Invalid, "%s must be an http:// or https:// URL without a user or a password", source)
	}
	name := parsed.Hostname()
	port := cmp.Or(parsed.Port(), map[string]string{"http": "80", "https": "443"}[parsed.Scheme])
	if address, err := netip.ParseAddr(name); name == "localhost" || err == nil && (address.IsLoopback() || address.IsUnspecified()) {
		name = policy.HostName
		parsed.Host = net.JoinHostPort(name, port)
	}
	resolved.host = net.JoinHostPort(name, port)
	resolved.baseURL = parsed.String()
	if parsed.Scheme == "http" && resolved.secretName != "" && !resolved.isOnHostLoopback() {
		return endpoint{}, fmt.Errorf("%s is plain HTTP to %s, and Berth injects a key only over HTTPS or on this machine; "+
			"use https://, or forward the key into the sandbox with --env %s", source, resolved.host, resolved.keyVariable)
	}
	return resolved, nil
}
