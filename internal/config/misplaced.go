package config

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"
)

// config.yaml is shared with other programs, so an unknown entry is no error. An entry that is
// recognisably one of Berth's settings, at a position or in a spelling that is not read, is one.

var (
	// isolationKeys are recognised even inside another program's block.
	isolationKeys = []string{KeyNetwork, KeyNetworkAllow, "terminal.docker_network", KeyCPU, KeyMemory, KeyDisk, KeyPIDs}
	// genericKeys have names that any program may use, and so are recognised only inside their own block.
	genericKeys = []string{KeyCwd, "terminal.timeout", KeyWorkerAgent, KeyWorkerCommand, "worker.description"}
)

// entry is one key of a YAML mapping, with its value.
type entry struct {
	name  string
	line  int
	value *yaml.Node
}

// listEntries returns the entries of node in file order, or none if it is not a mapping. It does not follow merge keys.
func listEntries(node *yaml.Node) []entry {
	node = resolveAlias(node)
	if node.Kind != yaml.MappingNode {
		return nil
	}
	var list []entry
	for pair := range slices.Chunk(node.Content, 2) {
		list = append(list, entry{pair[0].Value, pair[0].Line, resolveAlias(pair[1])})
	}
	return list
}

// isUnset reports whether node is null or the empty string, which is how stock configs write an unset key.
func isUnset(node *yaml.Node) bool {
	return isNull(node) || node.Kind == yaml.ScalarNode && node.Value == ""
}

// normalizeName removes the differences between snake_case, kebab-case, camelCase and dotted names.
func normalizeName(name string) string {
	return strings.Map(func(r rune) rune {
		if strings.ContainsRune("_-. ", r) {
			return -1
		}
		return r
	}, strings.ToLower(name))
}

// measureTypo returns the edit distance between two normalized names, and whether it is small enough for a typing error.
func measureTypo(typed, expected string) (distance int, isTypo bool) {
	const maxDistance, minLength = 2, 6
	if len(expected) < minLength || max(len(typed)-len(expected), len(expected)-len(typed)) > maxDistance {
		return 0, typed == expected
	}
	distance = levenshtein.ComputeDistance(typed, expected)
	return distance, distance <= maxDistance
}

// findSimilarKey returns the key among keys that name spells, or nearly spells, with or without its block.
func findSimilarKey(name string, keys []Key) (nearest Key, found bool) {
	typed := normalizeName(name)
	nearestDistance := 0
	for _, k := range keys {
		_, shortName, _ := strings.Cut(k.Name, ".")
		for _, spelling := range []string{shortName, k.Name} {
			distance, isTypo := measureTypo(typed, normalizeName(spelling))
			if isTypo && (!found || distance < nearestDistance) {
				nearest = k
				nearestDistance = distance
				found = true
			}
		}
	}
	return nearest, found
}

func filterKeys(keys []Key, include func(Key) bool) []Key {
	return slices.DeleteFunc(slices.Clone(keys), func(k Key) bool { return !include(k) })
}

// placementCheck finds the entries of one file that were meant for Berth and are not read. It runs after the file is applied.
type placementCheck struct {
	config *Config
	path   string
	// distinctive are the keys that are not generic, and isolation are those of isolationKeys.
	distinctive, isolation []Key
}

func (c *Config) checkPlacement(path string, root *yaml.Node) error {
	check := placementCheck{
		config: c, path: path,
		distinctive: filterKeys(c.keys, func(k Key) bool { return !slices.Contains(genericKeys, k.Name) }),
		isolation:   filterKeys(c.keys, func(k Key) bool { return slices.Contains(isolationKeys, k.Name) }),
	}
	for _, e := range listEntries(root) {
		var err error
		switch {
		case slices.Contains(blockNames, e.name):
			err = check.checkOwnBlock(e)
		case e.value.Anchor == "": // an anchored value is checked where it is used
			err = check.checkTopLevel(e)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p placementCheck) formatLocation(e entry) string { return fmt.Sprintf("%s:%d", p.path, e.line) }

// report returns the error for an entry that was meant as k. If k has that value anyway, it only warns.
func (p placementCheck) report(e entry, k Key) error {
	block, shortName, _ := strings.Cut(k.Name, ".")
	hint := fmt.Errorf("is not read; to set %s, write `%s:` indented under `%s:`", k.Name, shortName, block)
	err := &Error{p.formatLocation(e), e.name, hint}
	if p.changesValue(e, k) {
		return err
	}
	p.config.Warnings = append(p.config.Warnings, err.Error())
	return nil
}

// changesValue reports whether k would differ, or be rejected, if e were read as k.
func (p placementCheck) changesValue(e entry, k Key) bool {
	parsed, isValid := parseAs(e, k)
	return !isUnset(e.value) && (!isValid || !reflect.DeepEqual(parsed, k.Value()))
}

// parseAs returns the value that e would give to k.
func parseAs(e entry, k Key) (parsed any, isValid bool) {
	scratch, _ := newDefaultConfig(Home{}).Key(k.Name)
	in, err := parseNodeInput(e.value, scratch)
	if err == nil {
		_, err = scratch.value.set(in)
	}
	return scratch.Value(), err == nil
}

func (p placementCheck) checkOwnBlock(block entry) error {
	settings, _ := decodeMapping(block.value) // applyFile has reported any error
	list := slices.DeleteFunc(listEntries(block.value), func(e entry) bool { return e.name == "<<" })
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		node := settings[name]
		if !slices.ContainsFunc(list, func(e entry) bool { return e.name == name }) { // it was merged in
			list = append(list, entry{name, node.Line, resolveAlias(&node)})
		}
	}
	for _, e := range list {
		if err := p.checkNested(e); err != nil {
			return err
		}
		fullName := block.name + "." + e.name
		if slices.ContainsFunc(p.config.keys, func(k Key) bool { return k.Name == fullName }) ||
			slices.Contains(ignoredKeys[block.name], e.name) {
			continue
		}
		if normalizeName(e.name) == "timezone" {
			if err := p.reportNestedTimezone(e, fullName); err != nil {
				return err
			}
			continue
		}
		k, found := p.findIntendedKey(block.name, e.name)
		if !found {
			k, found = findSimilarKey(e.name, p.distinctive)
		}
		if !found {
			p.config.Warnings = append(p.config.Warnings,
				(&Error{p.formatLocation(e), fullName, newUnknownKeyError(fullName, p.config.keys)}).Error())
		} else if err := p.report(e, k); err != nil {
			return err
		}
	}
	return nil
}

// reportNestedTimezone is report for the top-level timezone, which is not in the table of keys.
func (p placementCheck) reportNestedTimezone(e entry, fullName string) error {
	err := &Error{p.formatLocation(e), fullName, errors.New("is not read; write `timezone:` at the top level, with no indentation")}
	if !isUnset(e.value) && e.value.Value != p.config.Timezone {
		return err
	}
	p.config.Warnings = append(p.config.Warnings, err.Error())
	return nil
}

// findIntendedKey returns the key of blockName that name misspells or abbreviates, as memory does container_memory.
func (p placementCheck) findIntendedKey(blockName, name string) (Key, bool) {
	keys := filterKeys(p.config.keys, func(k Key) bool { return strings.HasPrefix(k.Name, blockName+".") })
	if k, found := findSimilarKey(name, keys); found {
		return k, true
	}
	name = strings.ToLower(name)
	index := slices.IndexFunc(keys, func(k Key) bool {
		return strings.HasSuffix(k.Name, "_"+name) || k.Name == KeyNetwork && (strings.Contains(name, "network") || name == NetworkAllowlist)
	})
	if index < 0 {
		return Key{}, false
	}
	return keys[index], true
}

func (p placementCheck) checkTopLevel(e entry) error {
	for _, blockName := range blockNames {
		if _, isTypo := measureTypo(normalizeName(e.name), blockName); isTypo {
			return p.checkMisspelledBlock(e, blockName)
		}
	}
	// Of all keys only docker_env is a mapping. Other mappings are other programs' blocks, such as Hermes' `network`.
	if e.value.Kind == yaml.MappingNode && !strings.HasSuffix(e.name, "docker_env") {
		return p.checkNested(e)
	}
	if k, found := findSimilarKey(e.name, p.distinctive); found {
		return p.report(e, k)
	}
	for _, name := range genericKeys {
		if name == e.name { // a dotted name leaves no doubt
			k, _ := p.config.Key(name)
			return p.report(e, k)
		}
		if strings.HasSuffix(name, "."+e.name) {
			p.warnIgnored(e, name)
		}
	}
	return nil
}

func (p placementCheck) warnIgnored(e entry, suggestion string) {
	p.config.Warnings = append(p.config.Warnings, fmt.Sprintf("%s: %s is ignored; did you mean %s?", p.formatLocation(e), e.name, suggestion))
}

func (p placementCheck) checkMisspelledBlock(block entry, blockName string) error {
	for _, e := range listEntries(block.value) {
		if k, found := p.findIntendedKey(blockName, e.name); found && p.changesValue(e, k) {
			return &Error{p.formatLocation(block), block.name,
				fmt.Errorf("is not read, and neither is %s on line %d; write `%s:`", e.name, e.line, blockName)}
		}
	}
	p.warnIgnored(block, blockName)
	return p.checkNested(block)
}

// checkNested looks for isolation keys that are indented under parent, or under a terminal block that is.
func (p placementCheck) checkNested(parent entry) error {
	for _, child := range listEntries(parent.value) {
		candidates := []entry{child}
		if child.name == "terminal" {
			candidates = listEntries(child.value)
		}
		for _, e := range candidates {
			for _, k := range p.isolation {
				if !namesIsolationKey(parent.name, e.name, k) {
					continue
				}
				if _, isValid := parseAs(e, k); isValid && p.changesValue(e, k) {
					return p.report(e, k)
				}
			}
		}
	}
	return nil
}

// namesIsolationKey is true for k's own name, and for its nested forms, such as `allow` or `mode` under `network`.
func namesIsolationKey(parentName, name string, k Key) bool {
	shortName := strings.TrimPrefix(k.Name, "terminal.")
	return name == shortName || parentName+"_"+name == shortName || parentName == "network" && k.Name == KeyNetwork
}

// checkVariableName rejects a variable that misspells one of the TERMINAL_ variables. location is its file and line, if any.
func (c *Config) checkVariableName(name, location string) error {
	prefix, suffix, _ := strings.Cut(strings.ToLower(name), "_")
	if _, isTypo := measureTypo(prefix, "terminal"); !isTypo || slices.Contains(ignoredKeys["terminal"], suffix) {
		return nil
	}
	keys := filterKeys(c.keys, func(k Key) bool { return k.Variable() != "" && !slices.Contains(genericKeys, k.Name) })
	if k, found := findSimilarKey(suffix, keys); found && k.Variable() != name {
		return &Error{location, name, fmt.Errorf("is not read; did you mean %s?", k.Variable())}
	}
	return nil
}

// checkVariableNames checks the names in .env, whose line numbers are in dotenvLines, and in the environment.
func (c *Config) checkVariableNames(dotenvLines map[string]int) error {
	for _, name := range slices.Sorted(maps.Keys(dotenvLines)) {
		if c.dotenv[name] == "" {
			continue
		}
		if err := c.checkVariableName(name, fmt.Sprintf("%s:%d", c.DotenvPath(), dotenvLines[name])); err != nil {
			return err
		}
	}
	for _, pair := range os.Environ() {
		name, value, _ := strings.Cut(pair, "=")
		if value == "" {
			continue
		}
		if err := c.checkVariableName(name, "environment"); err != nil {
			return err
		}
	}
	return nil
}

// checkFileName rejects a config.yml that was saved in place of the missing file at path.
func checkFileName(path string) error {
	misnamed := filepath.Join(filepath.Dir(path), "config.yml")
	if _, err := os.Stat(misnamed); err != nil {
		return nil
	}
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return &Error{Location: misnamed, Err: fmt.Errorf("is not read; rename it to %s", filepath.Base(path))}
	}
	return nil
}
