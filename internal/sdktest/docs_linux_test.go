package sdktest

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

// TestDocumentedCodeRuns runs the blocks of one language on a page as one program.
func TestDocumentedCodeRuns(t *testing.T) {
	t.Parallel()
	for _, page := range []struct{ path, language, extension, expectedOutput string }{
		{"docs/sdk.md", "python", ".py", "hello world\n\n1\n2\n3\n0\n42\ntmp-"},
		{"docs/sdk.md", "ts", ".ts", "hello world\n\n1\n2\n3\n0\n"},
		{"docs/evaluation.md", "python", ".py", "+2\n"},
		{"sdk/python/README.md", "python", ".py", "hi\n\n1\n2\n3\n"},
		{"sdk/typescript/README.md", "ts", ".ts", "hi\n\n1\n2\n3\n"},
	} {
		t.Run(page.path+"/"+page.language, func(t *testing.T) {
			t.Parallel()
			testbed.IsolateNetwork(t)
			fixture := testbed.On(t, "native")
			text, err := os.ReadFile(filepath.Join("../..", page.path))
			testbed.Must(t, err)
			var program strings.Builder
			for _, block := range regexp.MustCompile("(?s)```"+page.language+"\n(.*?)```").FindAllSubmatch(text, -1) {
				program.Write(block[1])
			}
			out := testbed.Run(t, fixture.NewSDKCommand(fixture.Write("page"+page.extension, program.String())))
			testbed.Equal(t, out.Stderr, "")
			testbed.Contains(t, out.Stdout, page.expectedOutput)
		})
	}
}
