package inject

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/berth/berth/internal/egress/control"
	"github.com/berth/berth/internal/egress/policy"
)

func TestDotenvChanges(t *testing.T) {
	const initialValue = "initial-value"
	for name, testCase := range map[string]struct {
		content, expected       string
		isDeleted, isFromCaller bool
	}{
		"rotated":                  {content: "TOKEN=rotated-value", expected: "rotated-value"},
		"line removed":             {content: "OTHER=1"},
		"line commented out":       {content: "#TOKEN=" + initialValue},
		"value emptied":            {content: "TOKEN="},
		"file deleted":             {isDeleted: true},
		"syntax error":             {content: `TOKEN="unterminated`, expected: initialValue},
		"reference to environment": {content: "TOKEN=${OTHER}", expected: initialValue},
		"caller's own value":       {isDeleted: true, isFromCaller: true, expected: initialValue},
	} {
		t.Run(name, func(t *testing.T) {
			dotenvPath := filepath.Join(t.TempDir(), ".env")
			if !testCase.isDeleted {
				if err := os.WriteFile(dotenvPath, []byte(testCase.content), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			var store Store
			if err := store.SetHosts(map[string][]string{"TOKEN": {"a.test"}}, dotenvPath); err != nil {
				t.Fatal(err)
			}
			// The second caller read the file before the change, and arrives after the store has read it.
			for range 2 {
				store.SetValues(map[string]control.Value{"TOKEN": {Data: []byte(initialValue), IsFromDotenv: !testCase.isFromCaller}})
				actual := store.listCredentials(policy.Target{Host: "a.test", Port: 443})[0]
				if actual.value != testCase.expected || len(actual.patterns) == 0 {
					t.Fatalf("got value %q with %d mask patterns, expected %q with some", actual.value, len(actual.patterns), testCase.expected)
				}
			}
		})
	}
}
