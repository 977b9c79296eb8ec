// Package inject replaces the placeholders in HTTP requests with the values of secrets, and masks those values in the responses.
package inject

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/berth/berth/internal/config/dotenv"
	"github.com/berth/berth/internal/egress/control"
	"github.com/berth/berth/internal/egress/policy"
	"github.com/berth/berth/internal/secret"
)

// maxPatterns bounds the patterns that the rotation of one secret accumulates.
const maxPatterns = 64

// unknownValue replaces a reference to the callers' environment, which this process lacks. A value that contains it is skipped.
const unknownValue = "\x00"

// credential is one secret. A change replaces its slices, so a copy can be read without the lock.
type credential struct {
	name, placeholder string
	rules             []policy.Rule
	// value is empty until a caller or the dotenv file has supplied one.
	value        string
	isFromCaller bool
	// patterns are the encodings of its present and past values that are masked.
	patterns [][]byte
}

func (c *credential) matches(target policy.Target) bool {
	return slices.ContainsFunc(c.rules, func(rule policy.Rule) bool { return rule.Matches(target) })
}

// Store holds one sandbox's secrets, in memory only. Its zero value is empty, and it is safe for concurrent use.
type Store struct {
	mu          sync.Mutex
	credentials map[string]*credential
	dotenvPath  string
	// dotenvInfo describes the file as it was last read.
	dotenvInfo os.FileInfo
}

// SetHosts replaces the set of secrets. One that remains keeps its value.
func (s *Store) SetHosts(hosts map[string][]string, dotenvPath string) error {
	credentials := map[string]*credential{}
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, entries := range hosts {
		parsed, err := policy.New(false, entries)
		if err != nil {
			return err
		}
		updated := credential{name: name, placeholder: secret.FormatPlaceholder(name)}
		if known := s.credentials[name]; known != nil {
			updated = *known
		}
		updated.rules = parsed.Rules
		credentials[name] = &updated
	}
	s.credentials = credentials
	s.dotenvPath = dotenvPath
	s.dotenvInfo = nil
	return nil
}

// SetValues replaces the values of the named secrets, and leaves the others as they are.
func (s *Store) SetValues(values map[string]control.Value) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, value := range values {
		if known := s.credentials[name]; known != nil {
			known.setValue(string(value.Data), !value.IsFromDotenv)
		}
		if value.IsFromDotenv { // the file may have changed since the caller read it
			s.dotenvInfo = nil
		}
	}
}

func (c *credential) setValue(value string, isFromCaller bool) {
	value = strings.TrimSpace(value) // a value that was read from a file may end with a newline
	if value == "" {
		return
	}
	c.isFromCaller = isFromCaller
	if value == c.value {
		return
	}
	c.value = value
	if len(value) >= secret.MinLength {
		c.patterns = append(listEncodings(value), c.patterns[:min(len(c.patterns), maxPatterns)]...)
	}
}

// HasTarget reports whether target is a host of any secret.
func (s *Store) HasTarget(target policy.Target) bool {
	return s.containsRule(func(rule policy.Rule) bool { return rule.Matches(target) })
}

// HasName reports whether name, on any port, is a host of any secret.
func (s *Store) HasName(name string) bool {
	return s.containsRule(func(rule policy.Rule) bool {
		_, _, port := rule.GetDomainOrBlock()
		return rule.Matches(policy.Target{Host: name, Port: port})
	})
}

func (s *Store) containsRule(isMatch func(policy.Rule) bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, known := range s.credentials {
		if slices.ContainsFunc(known.rules, isMatch) {
			return true
		}
	}
	return false
}

// listCredentials returns the current secrets of target, by name.
func (s *Store) listCredentials(target policy.Target) []credential {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reloadDotenv()
	var credentials []credential
	for _, name := range slices.Sorted(maps.Keys(s.credentials)) {
		if known := s.credentials[name]; known.matches(target) {
			credentials = append(credentials, *known)
		}
	}
	return credentials
}

// reloadDotenv applies a rotation or a removal in the file without waiting for a call. A file that cannot be read changes nothing.
func (s *Store) reloadDotenv() {
	if s.dotenvPath == "" {
		return
	}
	info, err := os.Stat(s.dotenvPath)
	if errors.Is(err, fs.ErrNotExist) {
		s.dotenvInfo = nil
		s.applyDotenvVariables(nil)
		return
	}
	previous := s.dotenvInfo
	if err != nil || previous != nil && os.SameFile(info, previous) && info.ModTime().Equal(previous.ModTime()) &&
		info.Size() == previous.Size() {
		return
	}
	s.dotenvInfo = info
	if !info.Mode().IsRegular() || info.Size() > dotenv.MaxSize {
		return
	}
	data, err := os.ReadFile(s.dotenvPath)
	if err != nil {
		return
	}
	file, err := dotenv.Parse(bytes.TrimPrefix(data, []byte("\ufeff")), func(string) string { return unknownValue })
	if err == nil {
		s.applyDotenvVariables(file.Variables)
	}
}

// applyDotenvVariables updates each secret whose value is not a caller's own. One that variables lacks loses its value, and stays masked.
func (s *Store) applyDotenvVariables(variables map[string]string) {
	for name, known := range s.credentials {
		switch value := variables[name]; {
		case known.isFromCaller || strings.Contains(value, unknownValue):
		case strings.TrimSpace(value) == "":
			known.value = ""
		default:
			known.setValue(value, false)
		}
	}
}
