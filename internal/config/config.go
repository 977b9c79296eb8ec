// Package config loads a profile's settings. A flag wins over what is stored
// with a sandbox, then come the environment, config.yaml, .env and the default.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/berth/berth/internal/secret"
)

// Config is one profile's settings at one moment. It is not changed once loaded.
type Config struct {
	Home
	Terminal Terminal
	Kanban   Kanban
	Worker   Worker
	E2B      E2B
	// Timezone is the IANA name that sandboxes use in place of the host's zone. It may be empty.
	Timezone string
	// Warnings are about input that was skipped.
	Warnings []string

	keys           []Key
	sources        map[string]Source
	dotenv         map[string]string
	fileStamps     [2]fileStamp
	isDefaultsOnly bool
	// emptyNetworkLocation is the file and line of a `network:` that has no value.
	emptyNetworkLocation string
}

// Key is one row of the table of settings.
type Key struct {
	// Name is the block, a dot and the key.
	Name string
	// Alias is a further variable that sets the key.
	Alias   string
	Default string
	Doc     string
	// Secret keys have their values hidden when shown.
	Secret bool
	value  value
}

// Variable is the environment variable that sets the key, or "" if none does.
func (k Key) Variable() string {
	if !strings.HasPrefix(k.Name, "terminal.") {
		return ""
	}
	return strings.ToUpper(strings.Replace(k.Name, ".", "_", 1))
}

// Value is the key's current value.
func (k Key) Value() any { return k.value.get() }

// FormatMasked returns the value with any secret in it masked.
func (k Key) FormatMasked() any {
	const mask = "********"
	value := k.Value() // a copy
	if !k.Secret {
		return value
	}
	switch v := value.(type) {
	case map[string]string:
		for name := range v {
			v[name] = mask
		}
	case []string: // arguments, any of which may hold NAME=value
		for i, arg := range v {
			at := strings.IndexByte(arg, '=')
			isEnv := i > 0 && (v[i-1] == "-e" || v[i-1] == "--env") || strings.HasPrefix(arg, "-e") || strings.HasPrefix(arg, "--env=")
			if at >= 0 && (isEnv || secret.IsSecretName(arg)) {
				v[i] = arg[:at+1] + mask
			}
		}
	case string:
		if v != "" {
			return mask
		}
	}
	return value
}

// Layer is a kind of source. A later one wins.
type Layer int

// The layers, from the weakest.
const (
	FromDefault Layer = iota
	FromDotenv
	FromFile
	FromEnvironment
	FromSandbox
	FromFlag
)

// Source says where a value came from.
type Source struct {
	Layer Layer
	// Location is a file and line, or a variable.
	Location string
}

func (s Source) String() string {
	switch s.Layer {
	case FromDefault:
		return "default"
	case FromSandbox:
		return "sandbox"
	case FromFlag:
		return "flag"
	case FromEnvironment:
		return "environment " + s.Location
	}
	return s.Location
}

// Error is a bad setting.
type Error struct {
	// Location is a file and line, or a variable. It may be empty.
	Location string
	// Key is empty if the error is in a file's syntax.
	Key string
	Err error
}

func (e *Error) Error() string {
	return strings.Join(slices.DeleteFunc([]string{e.Location, e.Key, e.Err.Error()}, func(s string) bool { return s == "" }), ": ")
}

func (e *Error) Unwrap() error { return e.Err }

// ErrSetting matches every Error.
var ErrSetting = errors.New("a setting cannot be used")

// Is matches ErrSetting.
func (e *Error) Is(target error) bool { return target == ErrSetting }

// Errorf returns an Error about a key.
func Errorf(key, format string, args ...any) error {
	return &Error{Key: key, Err: fmt.Errorf(format, args...)}
}

// Load reads a profile's settings. It creates nothing.
func Load(home Home) (*Config, error) {
	c := newDefaultConfig(home)
	// before reading, so that a change meanwhile is noticed
	c.fileStamps = [2]fileStamp{readFileStamp(home.ConfigPath()), readFileStamp(home.DotenvPath())}
	file, err := readDotenv(home.DotenvPath())
	if err != nil {
		return nil, err
	}
	c.dotenv = file.Variables
	if err := c.checkVariableNames(file.Lines); err != nil {
		return c, err
	}
	c.Timezone = cmp.Or(c.dotenv["BERTH_TIMEZONE"], c.dotenv["HERMES_TIMEZONE"])
	if len(c.dotenv) > 0 {
		err = c.applyVariables(func(name string) string { return c.dotenv[name] }, FromDotenv, home.DotenvPath()+" ")
	}
	if err == nil {
		err = c.applyFile(home.ConfigPath())
	}
	if err == nil {
		err = c.applyVariables(os.Getenv, FromEnvironment, "")
	}
	c.Timezone = cmp.Or(Getenv("TIMEZONE"), c.Timezone)
	return c, err
}

// LoadDefaults returns a profile's settings if neither its files nor the environment had any.
func LoadDefaults(home Home) *Config {
	c := newDefaultConfig(home)
	c.isDefaultsOnly = true
	return c
}

func newDefaultConfig(home Home) *Config {
	c := &Config{Home: home, sources: map[string]Source{}}
	c.keys = c.bindKeys()
	for _, k := range c.keys {
		if k.Default != "" {
			_, _ = k.value.set(input{scalar: k.Default}) // a test checks every default
		}
	}
	return c
}

func (c *Config) applyVariables(lookup func(name string) string, layer Layer, location string) error {
	for _, k := range c.Keys() {
		for _, name := range []string{k.Alias, k.Variable()} {
			if text := lookup(name); text != "" {
				if err := c.setText(k, text, Source{layer, location + name}); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (c *Config) setText(k Key, text string, source Source) error {
	in, err := parseTextInput(text, k)
	if err != nil {
		return &Error{source.Location, k.Name, err}
	}
	return c.setKey(k, in, source)
}

func (c *Config) setKey(k Key, in input, source Source) error {
	in.extend = source.Layer >= FromSandbox
	skipped, err := k.value.set(in)
	if err != nil {
		return &Error{source.Location, k.Name, err}
	}
	for _, reason := range skipped {
		c.Warnings = append(c.Warnings, (&Error{source.Location, k.Name, reason}).Error())
	}
	c.sources[k.Name] = source
	return nil
}

// With returns a copy with values, given as text, that override its own. Lists and maps
// are added to, not replaced.
func (c *Config) With(layer Layer, values map[string]string) (*Config, error) {
	if len(values) == 0 {
		return c, nil
	}
	next := *c
	next.keys = next.bindKeys()
	next.sources = maps.Clone(c.sources)
	next.Warnings = slices.Clone(c.Warnings)
	for _, name := range slices.Sorted(maps.Keys(values)) {
		k, err := next.Key(name)
		if err == nil {
			err = next.setText(k, values[name], Source{Layer: layer})
		}
		if err != nil {
			return nil, err
		}
	}
	return &next, nil
}

// Keys is the table of settings, bound to this Config. Callers must not change it.
func (c *Config) Keys() []Key { return c.keys }

// Key finds a key by its full name, or by its name within the terminal block.
func (c *Config) Key(name string) (Key, error) {
	keys := c.Keys()
	for _, k := range keys {
		if k.Name == name || k.Name == "terminal."+name {
			return k, nil
		}
	}
	name = fmt.Sprintf("%.200s", name) // it is compared with each key, and printed
	return Key{}, &Error{Key: name, Err: newUnknownKeyError(name, keys)}
}

// Source says where a key's value came from.
func (c *Config) Source(name string) Source { return c.sources[name] }

// IsSet reports whether the user chose a key's value. One that a file or a
// variable sets to the default is unset, since stock configs write them all out.
func (c *Config) IsSet(name string) bool {
	switch c.sources[name].Layer {
	case FromDefault:
		return false
	case FromSandbox, FromFlag:
		return true
	}
	actual, _ := c.Key(name)
	standard, _ := defaultConfig().Key(name)
	return !reflect.DeepEqual(actual.Value(), standard.Value())
}

var defaultConfig = sync.OnceValue(func() *Config { return newDefaultConfig(Home{}) })

// Lookup finds a variable in the environment, then in the profile's .env.
func (c *Config) Lookup(name string) (string, bool) {
	value, set := os.LookupEnv(name)
	if stored, known := c.dotenv[name]; known && value == "" {
		return stored, true
	}
	return value, set
}

// Dotenv is the profile's .env.
func (c *Config) Dotenv() map[string]string { return maps.Clone(c.dotenv) }

// IsStale reports whether the files have changed since they were read.
func (c *Config) IsStale() bool {
	return !c.isDefaultsOnly && (c.fileStamps[0].isStale() || c.fileStamps[1].isStale())
}

// Network is the policy, with docker_network taken into account.
func (c *Config) Network() string {
	if !c.Terminal.DockerNetwork {
		return NetworkNone
	}
	return c.Terminal.Network
}

// SandboxDir holds this profile's sandboxes.
func (c *Config) SandboxDir() string {
	return filepath.Join(c.HostPath(cmp.Or(c.Terminal.SandboxDir, filepath.Join(c.Root, "sandboxes"))), c.Profile)
}
