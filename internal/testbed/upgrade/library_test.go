//go:build upgrade

package upgrade_test

import (
	"path/filepath"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

// The released binary is in the bin directory of its own source tree, whose manual has the examples.
func TestGoExamplesOfTheReleaseCompile(t *testing.T) {
	t.Parallel()
	sourceDir := filepath.Dir(filepath.Dir(*releasedPath))
	pagePaths, err := filepath.Glob(filepath.Join(sourceDir, "docs", "*.md"))
	testbed.Must(t, err)
	blockCount := testbed.CompileGoBlocks(t, filepath.Join(sourceDir, "README.md"))
	for _, pagePath := range pagePaths {
		blockCount += testbed.CompileGoBlocks(t, pagePath)
	}
	if blockCount == 0 {
		t.Fatalf("the manual in %s has no Go block", sourceDir)
	}
}
