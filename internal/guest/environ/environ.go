// Package environ holds the configured variables, in memory only, and keeps
// secrets out of logs and checkpoints.
package environ

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/berth/berth/internal/secret"
	"github.com/berth/berth/internal/wire"
)

// maxRotatedValues bounds the replaced values that are still masked.
const maxRotatedValues = 256

// Store holds the current Values. Its zero value is empty.
type Store struct {
	mu     sync.Mutex
	values *Values
	// configured overrides fixed.
	fixed      []string
	configured []wire.Variable
}

// Values is the configured environment at one moment. It never changes.
type Values struct {
	// Vars maps names to values.
	Vars map[string]string
	// Unresolved holds the names that are configured, and that no caller has had
	// a value for since the guest started.
	Unresolved map[string]bool

	// history ends with the current values. Earlier ones may live on in shells.
	history []secretValue
	// secrets is history, longest first.
	secrets []secretValue
	// masked holds the secrets that are masked in output, with their CRLF variants.
	masked secret.Set
}

type secretValue struct {
	name, value string
	// part, if set, identifies value as a password within the variable's value.
	part string
	// masked hides the value in output, and isCredential keeps it out of checkpoints.
	masked, isCredential bool
}

// Current gives the same pointer until something changes.
func (s *Store) Current() *Values {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.values == nil {
		s.values = &Values{}
	}
	return s.values
}

// Update replaces the set of variables.
func (s *Store) Update(vars []wire.Variable) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.configured = vars
	s.rebuild()
}

// SetFixed adds NAME=value pairs that hold until the guest ends, and are no secret.
// Like configured ones, they are set in restored shells, and unset there once gone.
func (s *Store) SetFixed(pairs []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fixed = pairs
	s.rebuild()
}

func (s *Store) rebuild() {
	vars := s.configured
	old := cmp.Or(s.values, &Values{})
	next := &Values{Vars: map[string]string{}, Unresolved: map[string]bool{}, history: slices.Clone(old.history)}
	for _, pair := range s.fixed {
		name, value, _ := strings.Cut(pair, "=")
		next.Vars[name] = value
	}
	currentCount := 0
	for _, v := range vars {
		value := string(v.Value)
		known := true
		if v.Absent {
			value, known = old.Vars[v.Name]
		}
		if !known {
			next.Unresolved[v.Name] = true
			continue
		}
		next.Vars[v.Name] = value
		for _, entry := range listSecretValues(wire.Variable{Name: v.Name, Value: []byte(value), Masked: v.Masked}) {
			next.history = append(slices.DeleteFunc(next.history, func(h secretValue) bool { return h == entry }), entry)
			currentCount++
		}
	}
	next.history = next.history[max(0, len(next.history)-currentCount-maxRotatedValues):]
	if maps.Equal(next.Vars, old.Vars) && maps.Equal(next.Unresolved, old.Unresolved) && slices.Equal(next.history, old.history) {
		return
	}
	next.secrets = slices.Clone(next.history)
	slices.Reverse(next.secrets)
	slices.SortStableFunc(next.secrets, func(a, b secretValue) int { return len(b.value) - len(a.value) })
	next.masked = next.buildMaskedSet(nil)
	s.values = next
}

// listSecretValues returns those of v's value and the passwords within it that are masked or are credentials.
func listSecretValues(v wire.Variable) []secretValue {
	value := string(v.Value)
	entries := listPasswordParts(value)
	for index, part := range entries {
		entries[index].name = v.Name
		entries[index].masked = v.Masked && secret.IsDistinctive(part.value) && !strings.HasSuffix(part.part, delimitedSuffix)
	}
	if len(value) >= secret.MinLength {
		entries = append(entries, secretValue{name: v.Name, value: value, masked: v.Masked, isCredential: secret.IsCredential(v)})
	}
	return slices.DeleteFunc(entries, func(entry secretValue) bool { return !entry.masked && !entry.isCredential })
}

// List gives the variables as NAME=value.
func (v *Values) List() []string {
	var list []string
	for name, value := range v.Vars {
		list = append(list, name+"="+value)
	}
	return list
}
