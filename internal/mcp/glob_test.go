package mcp_test

import (
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestGlobWithLeadingDirectories(t *testing.T) {
	t.Parallel()
	c, fixture := connectToProject(t)
	fixture.Write("a.go", "text\n")
	fixture.Write("src/b.go", "text\n")
	c.sh("mkdir /tmp/out ~/in; echo text | tee /tmp/out/c.go ~/in/d.go; ln -s /tmp/out link")
	for _, test := range []struct{ path, glob, expected string }{
		{"", fixture.Dir + "/*.go", "[/workspace/a.go]"},
		{".", fixture.Dir + "/src/", "[/workspace/src/b.go]"},
		{"src", fixture.Dir + "/**/*.go", "[src/b.go]"},
		{"src", "!" + fixture.Dir + "/src/*.go", "[]"},
		{"src", "../*.go", "[/workspace/a.go]"},
		{"", "/tmp/out/*.go", "[/tmp/out/c.go]"},
		{"", "/workspace/link/c.go", "[/workspace/link/c.go]"},
		{"", "~/in/*.go", "[~/in/d.go]"},
	} {
		testbed.Equal(t, c.call("search_files", args{"target": "files", "path": test.path, "pattern": test.glob}, "files"), test.expected)
		search := args{"pattern": "text", "path": test.path, "file_glob": test.glob, "output_mode": "files_only"}
		testbed.Equal(t, c.call("search_files", search, "files"), test.expected)
	}
	testbed.Contains(t, c.callForText(true, "search_files", args{"target": "files", "pattern": "/missing/*.go"}), "/missing")
}
