package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/egress/authority"
	"github.com/berth/berth/internal/egress/control"
	"github.com/berth/berth/internal/egress/launcher"
	"github.com/berth/berth/internal/egress/policy"
	"github.com/berth/berth/internal/hostenv"
	"github.com/berth/berth/internal/sandbox/store"
	"github.com/berth/berth/internal/secret"
	"github.com/berth/berth/internal/shellword"
	"github.com/berth/berth/internal/wire"
)

// expandSecretHosts returns secrets with each named set replaced by its hosts, or nil if there are none.
func expandSecretHosts(secrets map[string][]string) (map[string][]string, error) {
	if len(secrets) == 0 {
		return nil, nil
	}
	expanded := map[string][]string{}
	for name, entries := range secrets {
		hosts, err := policy.ExpandEntries(entries)
		if err != nil {
			return nil, config.Errorf(config.KeySecrets, "%s: %w", name, err)
		}
		expanded[name] = hosts
	}
	return expanded, nil
}

// checkSecrets rejects the secrets of a sandbox that has a network, and does not reach it through the proxy.
func checkSecrets(spec backend.Spec, capabilities backend.Capabilities, backendName string) error {
	if len(spec.Secrets) == 0 || capabilities.Proxied || spec.Network == config.NetworkNone {
		return nil
	}
	name := slices.Min(slices.Collect(maps.Keys(spec.Secrets)))
	return config.Errorf(config.KeySecrets, "%s cannot be injected, because this sandbox on %s does not connect through Berth's proxy; "+
		"use native or an engine on this machine's kernel, or create it with --no-secret %[1]s", name, backendName)
}

// checkSecretNames rejects a name in o.Secrets that is probably a value, as after `--secret $TOKEN@HOST`.
// A name is stored, printed and given to the sandbox, so the error does not quote it.
func (o Options) checkSecretNames(profile *config.Config) error {
	const minValueLength = 16 // a shorter value of a variable is more likely to be another variable's name
	for name, hosts := range o.Secrets {
		if value, _ := profile.Lookup(name); len(hosts) == 0 || value != "" || o.SecretValues[name] != "" {
			continue
		}
		isVariableValue := slices.Contains(slices.Collect(maps.Values(profile.Dotenv())), name) ||
			slices.ContainsFunc(os.Environ(), func(pair string) bool { return strings.HasSuffix(pair, "="+name) })
		if name != strings.ToUpper(name) || isVariableValue && len(name) >= minValueLength {
			return config.Errorf(config.KeySecrets, "a secret's name is not a variable that is set, and looks like a value; "+
				"write the variable's name without $, as in --secret GITHUB_TOKEN@github.com")
		}
	}
	return nil
}

// warnOfUnknownRemovals reports a removal that matches none of the sandbox's secrets, since the intended secret then stays.
func (m *Machine) warnOfUnknownRemovals() {
	current := m.Sandbox.Spec.Secrets
	if len(current) == 0 || m.Phase == store.PhaseCreating || !m.client.resolver.hasUnstoredOverrides(m.Record) {
		return
	}
	for name, hosts := range m.profile.Options.Secrets {
		if len(hosts) == 0 && current[name] == nil {
			m.client.options.reportWarnings(fmt.Sprintf("the sandbox has no secret %s to remove; it has %s",
				name, strings.Join(slices.Sorted(maps.Keys(current)), ", ")))
		}
	}
}

// listSecretNames returns the secrets of the sandbox and those of the settings, so that no caller forwards either kind.
func (s resolvedSandbox) listSecretNames() []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(s.Sandbox.Spec.Secrets)), maps.Keys(s.settings.Terminal.Secrets))
	slices.Sort(names)
	return slices.Compact(names)
}

// listSecretValues returns the values that this caller has for the sandbox's secrets.
func (s resolvedSandbox) listSecretValues() map[string]control.Value {
	var values map[string]control.Value
	for _, name := range s.listSecretNames() {
		own := cmp.Or(s.profile.Options.SecretValues[name], os.Getenv(name))
		configured, _ := s.settings.Lookup(name)
		value := cmp.Or(own, configured)
		if value == "" || value == secret.FormatPlaceholder(name) {
			continue
		}
		if values == nil {
			values = map[string]control.Value{}
		}
		values[name] = control.Value{Data: []byte(value), IsFromDotenv: own == ""}
	}
	return values
}

// buildMaskedSet returns values as secrets to mask on the host.
func buildMaskedSet(values map[string]control.Value) (masked secret.Set) {
	for name, value := range values {
		masked = masked.With(secret.Secret{Name: name, Value: value.Data})
	}
	return masked
}

// replaceSecretVariables returns variables with a placeholder for each secret, whatever else configures its name.
func (s resolvedSandbox) replaceSecretVariables(variables []wire.Variable) []wire.Variable {
	for _, name := range s.listSecretNames() {
		variables = slices.DeleteFunc(variables, func(configured wire.Variable) bool { return configured.Name == name })
		variables = append(variables, wire.Variable{Name: name, Value: []byte(secret.FormatPlaceholder(name))})
	}
	return addGitSettings(variables, listGitSettings(s.Sandbox.Spec))
}

// OmitSecrets returns a call's own variables without those that are the sandbox's secrets, which keep their placeholders.
func (s *GuestSession) OmitSecrets(variables []wire.Variable) []wire.Variable {
	names := s.sandbox.listSecretNames()
	return slices.DeleteFunc(slices.Clone(variables), func(variable wire.Variable) bool { return slices.Contains(names, variable.Name) })
}

// readAuthority returns the sandbox's certificate authority with its key, and its certificate alone.
func (s resolvedSandbox) readAuthority() (keyPair []byte, certificate string, err error) {
	return authority.Load(filepath.Join(s.Sandbox.Dir, backend.AuthorityFile))
}

func (s resolvedSandbox) buildInjection(spec backend.Spec) (*control.Injection, error) {
	keyPair, _, err := s.readAuthority()
	if err != nil {
		return nil, err
	}
	injection := &control.Injection{Hosts: spec.Secrets, Authority: keyPair, ExtraRoots: hostenv.CollectExtraRoots(s.settings)}
	if !s.profile.Options.NoConfig {
		injection.DotenvPath = s.settings.DotenvPath()
	}
	return injection, nil
}

// hasInjection reports whether the proxy ends TLS for any of the sandbox's hosts.
func (s resolvedSandbox) hasInjection() bool {
	return len(s.Sandbox.Spec.Secrets) > 0 && s.getCapabilities().Proxied
}

// buildInjectionTrust returns the host's certificate authorities with the sandbox's own.
func (s resolvedSandbox) buildInjectionTrust() (*wire.Trust, error) {
	_, certificate, err := s.readAuthority()
	if err != nil {
		return nil, err
	}
	trust := hostenv.CollectTrustWithAuthority(s.settings, s.getCapabilities(), certificate)
	trust.GitParameters = shellword.Join(listGitSettings(s.Sandbox.Spec))
	return trust, nil
}

// prepareSecretsForBoot has the guest trust the sandbox's certificate authority from its first process.
func (m *Machine) prepareSecretsForBoot(request *wire.BootRequest) (err error) {
	// An engine is known to be on another kernel only once the sandbox exists.
	if err := checkSecrets(m.Sandbox.Spec, m.getCapabilities(), m.Backend); err != nil || !m.hasInjection() {
		return err
	}
	m.warnOfMissingValues()
	request.Inherited.Trust, err = m.buildInjectionTrust()
	return err
}

func (m *Machine) warnOfMissingValues() {
	values := m.listSecretValues()
	for _, name := range m.listSecretNames() {
		if _, hasValue := values[name]; !hasValue {
			m.client.options.reportWarnings(fmt.Sprintf("the secret %s has no value in the environment or in %s; "+
				"set it, or pass --no-secret %[1]s to `berth run` or `berth create` for this sandbox", name, m.settings.DotenvPath()))
		}
	}
}

// ensureAuthorityIsTrusted installs the certificate authority of a sandbox that got its first secret after the boot.
func ensureAuthorityIsTrusted(ctx context.Context, conn *wire.Conn, sandbox resolvedSandbox, guest wire.HelloResult) error {
	if !guest.Booted || guest.TrustsAuthority || !sandbox.hasInjection() {
		return nil
	}
	trust, err := sandbox.buildInjectionTrust()
	if err != nil {
		return err
	}
	if _, err := wire.InstallTrust.Stream(ctx, conn, *trust, wire.Inherited{Trust: trust}.GetBootData()); err != nil {
		return fmt.Errorf("install the sandbox's certificate authority: %w", err)
	}
	return nil
}

// sentSecrets is what a handshake has given to the proxy.
type sentSecrets struct {
	values map[string]control.Value
	// proxyStartTime identifies the proxy. One that is started later lacks the values.
	proxyStartTime int64
}

// describeSecrets returns what a handshake would send at this moment. It is free for a sandbox without secrets.
func (s resolvedSandbox) describeSecrets() sentSecrets {
	if len(s.Sandbox.Spec.Secrets) == 0 {
		return sentSecrets{}
	}
	return sentSecrets{values: s.listSecretValues(), proxyStartTime: launcher.Proxy{Sandbox: &s.Sandbox}.GetStartTime()}
}

func (s sentSecrets) isEqual(other sentSecrets) bool {
	return s.proxyStartTime == other.proxyStartTime &&
		maps.EqualFunc(s.values, other.values, func(a, b control.Value) bool { return bytes.Equal(a.Data, b.Data) })
}
