package sandbox

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/secret"
	"github.com/berth/berth/internal/wire"
)

// listConfiguredVariables returns the environment that settings give to commands. It
// is complete even with an error, which is about the first invalid value.
func listConfiguredVariables(settings *config.Config) (variables []wire.Variable, firstErr error) {
	terminal := settings.Terminal
	names := slices.AppendSeq(slices.Clone(terminal.ForwardEnv), maps.Keys(terminal.Env))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		value, isKnown := terminal.Env[name]
		isForwarded := slices.Contains(terminal.ForwardEnv, name)
		if isForwarded {
			if forwardedValue, isSet := settings.Lookup(name); isSet {
				value = forwardedValue
				isKnown = true
			}
		}
		if err := wire.CheckVariable(name, value); err != nil {
			firstErr = cmp.Or[error](firstErr, &config.Error{Key: keyForwardEnv, Err: err})
		}
		isMasked := isForwarded || secret.IsSecretName(name)
		variables = append(variables, wire.Variable{Name: name, Value: []byte(value), Absent: !isKnown, Masked: isMasked})
	}
	return variables, firstErr
}

// listVariables omits the configured variables that would override those which the guest sets for the proxy.
func (s resolvedSandbox) listVariables() ([]wire.Variable, error) {
	variables, err := listConfiguredVariables(s.settings)
	variables = s.replaceSecretVariables(variables)
	if err != nil || !s.getCapabilities().Proxied {
		return variables, err
	}
	for _, pair := range wire.ProxyEnv() {
		name, _, _ := strings.Cut(pair, "=")
		variables = slices.DeleteFunc(variables, func(configured wire.Variable) bool { return configured.Name == name })
	}
	return variables, nil
}
