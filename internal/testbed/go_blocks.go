package testbed

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// snippetTemplate surrounds a Go block that is not a whole program.
const snippetTemplate = `package main

import (
	"bytes"; "context"; "errors"; "fmt"; "io"; "log"; "net"; "net/http"; "os"; "strings"; "time"

	"github.com/berth/berth"
)

var (
	ctx     context.Context
	options berth.Options
	sandbox *berth.Sandbox
)

func main() {}

func example() error {
SNIPPET
	return nil
}
`

// CompileGoBlocks checks that each Go block of a Markdown file compiles against this module, and returns their number.
// A block that is not a whole program may have unused variables.
func CompileGoBlocks(t testing.TB, markdownPath string) (blockCount int) {
	t.Helper()
	markdown, err := os.ReadFile(markdownPath) //nolint:gosec // the test names the page
	Must(t, err)
	unusedPattern := regexp.MustCompile(`(?m)^(#.*|.*(declared|imported) and not used.*)$`)
	blocks := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(string(markdown), -1)
	for _, block := range blocks {
		source := block[1]
		isProgram := strings.HasPrefix(source, "package ")
		if !isProgram {
			source = strings.Replace(snippetTemplate, "SNIPPET", source, 1)
		}
		sourcePath := filepath.Join(t.TempDir(), "main.go")
		Must(t, os.WriteFile(sourcePath, []byte(source), 0o600)) //nolint:gosec // the path is in the test's directory
		// Listing the export data compiles the file, and links nothing.
		command := exec.CommandContext(t.Context(), "go", "list", "-export", "-gcflags=-e", sourcePath) //nolint:gosec // as above
		command.Env = append(command.Environ(), "CGO_ENABLED=0")
		outcome := Run(t, command)
		if outcome.Code != 0 && (isProgram || strings.TrimSpace(unusedPattern.ReplaceAllString(outcome.Stderr, "")) != "") {
			t.Errorf("%s:\n%s\n%s", markdownPath, block[1], outcome.Stderr)
		}
	}
	return len(blocks)
}
