package archive

import (
	"bytes"
	"maps"
	"strings"
	"testing"
)

func TestSmallBuffersKeepLargerHeadersAndFiles(t *testing.T) {
	const size = 2 * blockSize
	sourceDir := t.TempDir()
	source := openRoot(t, sourceDir)
	for name, length := range map[string]int{"shorter": size - 1, "equal": size, "longer": 3*size + 1} {
		must(t, source.WriteFile(name, bytes.Repeat([]byte("0123456"), length)[:length], 0o644))
	}
	must(t, source.Symlink(strings.Repeat("t", size-1), "link"))
	expected := describeTree(t, sourceDir)
	var packed bytes.Buffer
	must(t, Pack(source, ".", &packed, PackOptions{BufferSize: size}))

	destinationDir := t.TempDir()
	for range 2 { // the second extraction compares the files that the first has created
		must(t, Unpack(openRoot(t, destinationDir), bytes.NewReader(packed.Bytes()), Options{Top: ".", BufferSize: size}))
		if actual := describeTree(t, destinationDir); !maps.Equal(actual, expected) {
			t.Fatalf("extracted %q, expected %q", actual, expected)
		}
	}
}
