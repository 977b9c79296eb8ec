package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// linkedFiles are the files outside docs/ that its pages lead to. Go source is left out, as ./... would find the copy.
var linkedFiles = []string{
	"README.md", "CHANGELOG.md", "LICENSE", "compose.yaml", "deploy/kubernetes/rbac.yaml", "internal/api/openapi.json",
	"examples/evaluate.py", "examples/evaluate.mts",
}

func copyDocs(dir string) error {
	err := os.CopyFS(filepath.Join(dir, "docs"), os.DirFS("docs"))
	for _, name := range linkedFiles {
		text, readErr := os.ReadFile(name)
		path := filepath.Join(dir, name)
		err = errors.Join(err, readErr, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, text, 0o644))
	}
	return err
}

// writeLicences gathers the licence of all that is in the programs, which most of them ask for.
func writeLicences(path string) error {
	// Each line is a name, a tab and a directory.
	const format = "{{with .Module}}{{if not .Main}}{{.Path}} {{.Version}}\t{{.Dir}}{{end}}{{else}}Go\t{{context.GOROOT}}{{end}}"
	list := exec.Command("go", "list", "-deps", "-f", format, "./cmd/...")
	list.Stderr = os.Stderr
	out, err := list.Output()
	if err != nil {
		return fmt.Errorf("list the modules: %w", err)
	}
	parts := slices.Compact(slices.Sorted(strings.Lines(string(out))))
	var all strings.Builder
	for _, part := range append([]string{"Berth\t.", "xterm.js\tinternal/dashboard/web/third_party"}, parts...) {
		name, dir, _ := strings.Cut(strings.TrimSuffix(part, "\n"), "\t")
		text, err := readLicence(dir)
		if err != nil {
			return err
		}
		fmt.Fprintf(&all, "==== %s\n\n%s\n", name, text)
	}
	return os.WriteFile(path, []byte(all.String()), 0o644)
}

func readLicence(dir string) (text string, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if name := strings.ToUpper(entry.Name()); !entry.IsDir() && (strings.HasPrefix(name, "LICEN") || strings.HasPrefix(name, "NOTICE")) {
			content, readErr := os.ReadFile(filepath.Join(dir, entry.Name()))
			text += string(content)
			err = errors.Join(err, readErr)
		}
	}
	if err == nil && text == "" {
		err = fmt.Errorf("there is no licence in %s", dir)
	}
	return text, err
}
