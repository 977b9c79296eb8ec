package config

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestSecretsInYAML(t *testing.T) {
	for text, expected := range map[string]string{
		"A: [a.test, b.test:443]": "map[A:[a.test b.test:443]]",
		"A: a.test, set:github":   "map[A:[a.test set:github]]",
		"A:":                      "A needs a list of hosts",
		"A: hunter2/value":        "A needs a list of hosts",
		"A: https://a.test":       "A needs hosts, not URLs",
		"A-B: a.test":             "not a variable's name",
		"- A@a.test":              "must be a map of lists",
	} {
		home := Home{Root: t.TempDir(), Profile: DefaultProfile}
		if err := os.WriteFile(home.ConfigPath(), []byte("terminal:\n  secrets:\n    "+text), 0o600); err != nil {
			t.Fatal(err)
		}
		settings, err := Load(home)
		if actual := fmt.Sprint(settings.Terminal.Secrets, err); !strings.Contains(actual, expected) || strings.Contains(actual, "hunter2") {
			t.Errorf("%q: got %s, expected %s", text, actual, expected)
		}
	}
}
