package shell

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/berth/berth/internal/guest/environ"
	"github.com/berth/berth/internal/guest/rename"
	"github.com/berth/berth/internal/wire"
)

// checkpointFormat is the version of the files that this code writes.
const checkpointFormat = 1

// salt is the salt of the hashes that this process stores. It must be unique, and need not be secret.
var salt = strconv.FormatUint(rand.Uint64(), 36) //nolint:gosec // see above

// checkpointFile is a state on disk. Its texts are quoted as Go strings, since
// shell values need not be UTF-8, and secrets are placeholders.
type checkpointFile struct {
	Format int `json:"format"`
	state
	// Hashes detect that a placeholder's value has changed. Berth 1.0 stored none.
	Hashes environ.Hashes `json:"hashes,omitempty"`
}

// mapTexts returns a copy of the stored fields of s, with convert applied to every text.
func (s *state) mapTexts(convert func(string) string) state {
	out := state{Cwd: convert(s.Cwd), Umask: s.Umask, Functions: convert(s.Functions), Options: s.Options,
		Aliases: map[string]string{}, Applied: map[string]string{}, LoginHashes: s.LoginHashes}
	for _, v := range s.Vars {
		out.Vars = append(out.Vars, v.mapTexts(convert))
	}
	for _, v := range s.InteractiveVars {
		out.InteractiveVars = append(out.InteractiveVars, v.mapTexts(convert))
	}
	for name, alias := range s.Aliases {
		out.Aliases[name] = convert(alias)
	}
	for _, dir := range s.DirStack {
		out.DirStack = append(out.DirStack, convert(dir))
	}
	return out
}

func saveCheckpoint(path string, s *state, env *environ.Values) error {
	redacted := s.mapTexts(env.NewPlaceholderReplacer(salt))
	// A directory's name does not follow a variable's value.
	redacted.Cwd = s.Cwd
	redacted.DirStack = s.DirStack
	for i, v := range s.Vars {
		// A configured variable itself is set again from the configuration, whatever its value.
		if applied, ok := s.Applied[v.Name]; ok && slices.Equal(v.Values, []string{applied}) {
			redacted.Vars[i].Values = []string{environ.FormatPlaceholder(v.Name)}
		}
	}
	redacted.addDefinitions(s.getDeferred())
	file := checkpointFile{Format: checkpointFormat, Hashes: environ.Hashes{}}
	file.state = redacted.mapTexts(func(text string) string { return strconv.Quote(file.Hashes.Detach(text)) })
	for name := range s.Applied {
		file.Applied[name] = ""
	}
	data, err := json.Marshal(file)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return rename.WriteFile(path, data)
}

// loadCheckpoint returns nil if there is none.
func loadCheckpoint(path string, env *environ.Values) (*state, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var file checkpointFile
	if err == nil {
		err = json.Unmarshal(data, &file)
	}
	if file.Format > checkpointFormat {
		return nil, wire.Errorf(wire.Unsupported, "%s has format %d, which needs a newer Berth; another --shell works meanwhile", path, file.Format)
	}
	if err != nil {
		return nil, err
	}
	if file.Format != checkpointFormat {
		return nil, fmt.Errorf("unknown format %d", file.Format)
	}
	unquote := func(quoted string) string {
		text, unquoteErr := strconv.Unquote(quoted)
		if unquoteErr != nil {
			err = unquoteErr
		}
		return file.Hashes.Attach(text)
	}
	stored := file.mapTexts(unquote)
	stored.Applied = file.Applied
	return resolveCheckpoint(stored, file.Hashes, env), err
}

// resolveCheckpoint replaces the placeholders in s with env's values. It defers each definition that needs a value which env
// lacks, or which has changed, so that the command which gets the definition also gets a notice.
func resolveCheckpoint(s state, hashes environ.Hashes, env *environ.Values) *state {
	stored := definitions{functions: splitFunctions(s.Functions), aliases: s.Aliases}
	applied := map[string]string{}
	for _, v := range s.Vars {
		_, configured := s.Applied[v.Name]
		if configured && slices.Equal(v.Values, []string{hashes.Attach(environ.FormatPlaceholder(v.Name))}) {
			continue // withEnv sets it, if it is still configured
		}
		if value, known := env.Vars[v.Name]; known && configured {
			applied[v.Name] = value // a command overrode it
		}
		if v.equal(variable{"TERM", "", []string{"dumb"}}) { // bash's own default, as Berth 1.0 stored it
			v.Attrs = "x"
		}
		stored.vars = append(stored.vars, v)
	}
	next := &state{Cwd: s.Cwd, Umask: s.Umask, Options: s.Options, DirStack: s.DirStack, Applied: applied, LoginHashes: s.LoginHashes}
	resolved, unresolved := stored.partition(env, func(text string) bool {
		return env.ListMissing(text) == nil && env.ListChanged(text) == nil
	})
	next.addDefinitions(resolved)
	next.deferred = unresolved
	for _, v := range unresolved.vars {
		if v.Name == "PATH" {
			next.setVariable(trimSearchPath(v))
		}
	}
	interactive, _ := definitions{vars: s.InteractiveVars}.partitionByPresence(env)
	next.InteractiveVars = interactive.vars
	return next
}
