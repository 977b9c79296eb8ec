package template

import (
	"strings"
	"testing"
)

func TestNoArgumentAddsAnInstruction(t *testing.T) {
	const injected = "a\nRUN injected\r\\"
	hash := strings.Repeat("0", hashLength)
	for _, step := range []Step{
		{Type: "RUN", Args: []string{injected}},
		{Type: "ENV", Args: []string{"A", injected}},
		{Type: "WORKDIR", Args: []string{injected}},
		{Type: "COPY", Args: []string{injected, injected}, FilesHash: hash},
	} {
		file := newDockerfile("image")
		file.selectUser(defaultUser)
		if err := file.addStep(step); err != nil {
			t.Fatal(err)
		}
		for _, line := range file.lines {
			if strings.ContainsAny(line, "\r\n") || strings.HasSuffix(line, `\`) {
				t.Errorf("%s has the line %q", step.Type, line)
			}
		}
	}
}

func TestMalformedStepsAreRejected(t *testing.T) {
	hash := strings.Repeat("0", hashLength)
	for _, step := range []Step{
		{Type: "RUN"},
		{Type: "ADD", Args: []string{"a", "b"}},
		{Type: "RUN", Args: []string{"true", "root\nRUN injected"}},
		{Type: "USER", Args: []string{"-o"}},
		{Type: "ENV", Args: []string{"A"}},
		{Type: "ENV", Args: []string{"A B", "c"}},
		{Type: "COPY", Args: []string{"a", "b"}, FilesHash: "../" + hash[3:]},
		{Type: "COPY", Args: []string{"a", "b", "user --from=other"}, FilesHash: hash},
		{Type: "COPY", Args: []string{"a", "b", "", "644 --from=other"}, FilesHash: hash},
	} {
		file := newDockerfile("image")
		file.selectUser(defaultUser)
		if err := file.addStep(step); err == nil {
			t.Errorf("%+v became %q", step, file.lines)
		}
	}
}

func TestACopyStaysInItsUpload(t *testing.T) {
	for name, expected := range map[string]string{"a/b": "hash/a/b", "../../a": "hash/a", "/a": "hash/a", ".": "hash"} {
		if joined := joinBelow("hash", name); joined != expected {
			t.Errorf("%q became %q, expected %q", name, joined, expected)
		}
	}
}
