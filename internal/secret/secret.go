// Package secret decides which values are secret, and masks them in text and streams.
package secret

import (
	"cmp"
	"slices"
	"strings"

	"github.com/berth/berth/internal/wire"
)

const (
	// MinLength is the length from which a value is masked. Shorter values would match by chance.
	MinLength = 8
	// MaskPrefix starts every mask.
	MaskPrefix = "[masked:"
)

// IsSecretName reports whether a variable's name suggests a credential.
func IsSecretName(name string) bool {
	name = strings.ToUpper(name)
	return slices.ContainsFunc([]string{"KEY", "TOKEN", "SECRET", "PASS", "CREDENTIAL", "AUTH"}, func(part string) bool {
		return strings.Contains(name, part)
	})
}

// FormatMask returns the text that replaces the value of the named variable.
func FormatMask(name string) string { return MaskPrefix + name + "]" }

// RejectMasks fails if text contains the mask of one of variables. That keeps a command
// that was copied from masked output from putting a mask where the value belongs.
func RejectMasks(text string, variables []wire.Variable) error {
	for _, variable := range variables {
		if mask := FormatMask(variable.Name); variable.Masked && strings.Contains(text, mask) {
			return wire.Errorf(wire.Masked,
				"the text holds %s, which only hides a value; use the variable %s in a command instead", mask, variable.Name)
		}
	}
	return nil
}

// Secret is the value of a variable.
type Secret struct {
	Name  string `json:"name"`
	Value []byte `json:"value"`
}

// Set is an immutable set of secrets, ordered by decreasing length. Nil is empty.
type Set []Secret

// FromVariables returns the values of the masked variables, and the distinctive passwords within them.
func FromVariables(variables []wire.Variable) Set {
	var secrets []Secret
	for _, variable := range variables {
		if variable.Masked {
			secrets = append(secrets, Secret{Name: variable.Name, Value: variable.Value})
			for _, password := range FindPasswords(string(variable.Value)) {
				if IsDistinctive(password.Value) {
					secrets = append(secrets, Secret{Name: variable.Name, Value: []byte(password.Value)})
				}
			}
		}
	}
	return Set(nil).With(secrets...)
}

// With returns a set that also has the secrets of at least MinLength bytes. A name
// may have several values, so a rotated value stays masked.
func (s Set) With(secrets ...Secret) Set {
	merged := slices.Clone(s)
	for _, added := range secrets {
		isKnown := slices.ContainsFunc(merged, func(known Secret) bool { return string(known.Value) == string(added.Value) })
		if len(added.Value) >= MinLength && !isKnown {
			merged = append(merged, added)
		}
	}
	slices.SortStableFunc(merged, func(a, b Secret) int { return cmp.Compare(len(b.Value), len(a.Value)) })
	return merged
}

// WithVariants returns a set that also masks each value as transform rewrites it.
func (s Set) WithVariants(transform func(value string) string) Set {
	variants := make([]Secret, len(s))
	for i, original := range s {
		variants[i] = Secret{Name: original.Name, Value: []byte(transform(string(original.Value)))}
	}
	return s.With(variants...)
}

// Mask replaces each secret in text with its mask.
func (s Set) Mask(text string) string {
	if !slices.ContainsFunc(s, func(one Secret) bool { return strings.Contains(text, string(one.Value)) }) {
		return text
	}
	masked, _ := s.NewWriter(nil).replace([]byte(text), true)
	return string(masked)
}
