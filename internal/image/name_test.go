package image

import (
	"errors"
	"strings"
	"testing"

	"github.com/berth/berth/internal/wire"
)

func TestNamesAreNormalizedAsByDocker(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("a", 64)
	for _, testCase := range []struct{ name, full, short string }{
		{"debian", "docker.io/library/debian:latest", "debian:latest"},
		{"library/debian:13", "docker.io/library/debian:13", "debian:13"},
		{"index.docker.io/debian:13", "docker.io/library/debian:13", "debian:13"},
		{"team/app", "docker.io/team/app:latest", "team/app:latest"},
		{"docker.io/library/a/b", "docker.io/library/a/b:latest", "library/a/b:latest"},
		{"docker.io/example.com/app", "docker.io/example.com/app:latest", "docker.io/example.com/app:latest"},
		{"localhost/app", "localhost/app:latest", "localhost/app:latest"},
		{"localhost:5000", "docker.io/library/localhost:5000", "localhost:5000"},
		{"[::1]:5000/app:V1.0", "[::1]:5000/app:V1.0", "[::1]:5000/app:V1.0"},
		{"debian:13" + digest, "docker.io/library/debian" + digest, "debian" + digest},
	} {
		reference, err := ParseReference(testCase.name)
		if err != nil || reference.String() != testCase.full || reference.FormatShort() != testCase.short {
			t.Errorf("%s: got %s and %s (%v), expected %s and %s",
				testCase.name, reference, reference.FormatShort(), err, testCase.full, testCase.short)
		}
	}
}

func TestInvalidNamesAreRejected(t *testing.T) {
	for _, name := range []string{
		"", "Debian", "-rm", "../app", "app:", "app:a b", "app\n", "a//b", "app@sha256:1", "https://example.com/app",
		strings.Repeat("a", 64), strings.Repeat("x", 256),
	} {
		if _, err := ParseReference(name); !errors.Is(err, wire.Invalid) {
			t.Errorf("%q: got error %v, expected wire.Invalid", name, err)
		}
	}
}
