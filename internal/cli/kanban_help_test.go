package cli_test

import (
	"strings"
	"testing"

	"github.com/berth/berth/internal/cli"
)

// "kanban" and "kanban boards" both have the verbs create and show.
func TestKanbanDetailsBelongToOneVerb(t *testing.T) {
	root := cli.Commands()
	for _, testCase := range []struct {
		path, detail string
		isExpected   bool
	}{
		{"kanban create", "With --snapshot", true},
		{"kanban boards create", "With --snapshot", false},
		{"kanban show", "waiting_reason", true},
		{"kanban boards show", "waiting_reason", false},
		{"kanban boards import", "whole file into memory", true},
	} {
		cmd, _, err := root.Find(strings.Fields(testCase.path))
		if err != nil {
			t.Fatal(err)
		}
		if hasDetail := strings.Contains(cmd.Long, testCase.detail); hasDetail != testCase.isExpected {
			t.Errorf("the help of %q contains %q: %t, expected %t", testCase.path, testCase.detail, hasDetail, testCase.isExpected)
		}
	}
}
