package config

import (
	"os"
	"testing"
)

func TestUnsetKeepsTheRestOfTheFile(t *testing.T) {
	for _, test := range []struct {
		key, before, expected string
		isRejected            bool
	}{
		{key: "timeout", before: "model: x # mine\nterminal:\n  timeout: soon # why\n", expected: "model: x # mine\nterminal:\n"},
		{key: "timeout", before: "terminal:\n  # limits\n  timeout: 5\n  cwd: /a\n", expected: "terminal:\n  # limits\n  cwd: /a\n"},
		{key: "timeout", before: "terminal:\n  cwd: /a\n  # last\n  timeout: 5\n", expected: "terminal:\n  cwd: /a\n  # last\n"},
		{key: "timeout", before: "terminal: # block\n  # only\n  timeout: 5\n", expected: "terminal: # block\n# only\n"},
		{key: "timeout", before: "terminal:\n  timeout: 5\n  timeout: 6\n", expected: "terminal:\n"},
		{key: "worker.agent", before: "worker:\n  agent: claude\nagent: x\n", expected: "worker:\nagent: x\n"},
		{key: "timout", before: "terminal:\n  timout: 5\n", expected: "terminal:\n"},
		{key: "timeout", before: "model:    x\n"},
		{key: "timout", before: "terminal:\n  timeout: 5\n", isRejected: true},
		{key: "model.name", before: "model:\n  name: x\n", isRejected: true},
		{key: "timeout", before: "terminal:\n  timeout: &seconds 5\nother: *seconds\n", isRejected: true},
	} {
		home := Home{t.TempDir(), DefaultProfile}
		if err := os.WriteFile(home.ConfigPath(), []byte(test.before), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := Unset(home, test.key); (err != nil) != test.isRejected {
			t.Errorf("unset %s in %q: the error is %v", test.key, test.before, err)
		}
		if test.expected == "" {
			test.expected = test.before
		}
		if actual, _ := os.ReadFile(home.ConfigPath()); string(actual) != test.expected {
			t.Errorf("unset %s in %q: the file is %q, expected %q", test.key, test.before, actual, test.expected)
		}
	}
}
