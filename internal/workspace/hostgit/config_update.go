package hostgit

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// layoutSections describe how a repository's existing files are stored, so a copy keeps the values that it was created with.
var layoutSections = []string{"core", "extensions", "index"}

// UpdateConfig returns the config file's text current, with updated's values for each key that differs between base and updated.
// It skips layoutSections, and follows no include.
func UpdateConfig(ctx context.Context, current, base, updated string) (string, error) {
	dir, err := createTempDir(map[string]string{"config": current})
	defer func() { _ = os.RemoveAll(dir) }()
	if err != nil {
		return "", fmt.Errorf("update git settings: %w", err)
	}
	path := filepath.Join(dir, "config")
	git := Git{Dir: dir}
	baseValues, err := git.parseConfig(ctx, base)
	if err != nil {
		return "", err
	}
	updatedValues, err := git.parseConfig(ctx, updated)
	if err != nil {
		return "", err
	}
	keys := slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(baseValues)), maps.Keys(updatedValues))))
	for _, key := range slices.Compact(keys) {
		if section, _, _ := strings.Cut(key, "."); slices.Contains(layoutSections, section) || slices.Equal(baseValues[key], updatedValues[key]) {
			continue
		}
		if err := git.replaceValues(ctx, path, key, updatedValues[key]); err != nil {
			return "", err
		}
	}
	content, err := os.ReadFile(path) //nolint:gosec // it is the temporary file
	return string(content), err
}

// createTempDir returns a new directory with a file for each of textsByName. The caller deletes it, also after an error.
func createTempDir(textsByName map[string]string) (dir string, err error) {
	dir, err = os.MkdirTemp("", "berth-config-")
	for name, text := range textsByName {
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600)
		}
	}
	return dir, err
}

// parseConfig returns the values of each key in a config file's text.
func (g Git) parseConfig(ctx context.Context, text string) (map[string][]string, error) {
	output, err := g.RunWithInput(ctx, text, "config", "--file=-", "--null", "--list")
	values := map[string][]string{}
	for _, record := range SplitNUL(output) {
		key, value, _ := strings.Cut(record, "\n")
		values[key] = append(values[key], value)
	}
	return values, err
}

// replaceValues sets key to values, which may be empty, in the config file at path.
func (g Git) replaceValues(ctx context.Context, path, key string, values []string) error {
	const exitNoSuchKey = 5
	if _, err := g.Run(ctx, "config", "--file", path, "--unset-all", key); err != nil && GetExitCode(err) != exitNoSuchKey {
		return err
	}
	for _, value := range values {
		if _, err := g.Run(ctx, "config", "--file", path, "--add", "--", key, value); err != nil {
			return err
		}
	}
	return nil
}
