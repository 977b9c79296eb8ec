package sdktest

import (
	"archive/tar"
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestExtractionStaysInItsDestination(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	victimPath := fixture.Write("outside/victim", "unchanged")
	outsideDir := filepath.Dir(victimPath)
	link := tar.Header{Typeflag: tar.TypeSymlink, Name: "top/link", Linkname: outsideDir}
	var archivePaths []string
	for name, headers := range map[string][]tar.Header{
		"file-below-link":    {link, {Typeflag: tar.TypeReg, Name: "top/link/victim"}},
		"link-below-link":    {link, {Typeflag: tar.TypeSymlink, Name: "top/link/victim", Linkname: "other"}},
		"hard-link-via-link": {link, {Typeflag: tar.TypeLink, Name: "top/copy", Linkname: "top/link/victim"}},
		"file-in-parent":     {{Typeflag: tar.TypeReg, Name: "top/../outside/victim"}},
		"link-in-parent":     {{Typeflag: tar.TypeSymlink, Name: "top/../outside/victim", Linkname: "other"}},
	} {
		var archive bytes.Buffer
		writer := tar.NewWriter(&archive)
		for _, header := range headers {
			header.Mode = 0o644
			testbed.Must(t, writer.WriteHeader(&header))
		}
		testbed.Must(t, writer.Close())
		archivePaths = append(archivePaths, fixture.Write(name+".tar", archive.String()))
	}
	for _, script := range []string{"../../sdk/python/tests/extract.py", "../../sdk/typescript/tests/extract.ts"} {
		outcome := testbed.Run(t, fixture.NewSDKCommand(script, archivePaths...))
		testbed.Equal(t, outcome.Stdout+outcome.Stderr, "")
		testbed.Equal(t, outcome.Code, 0)
		content, err := os.ReadFile(victimPath)
		testbed.Must(t, err)
		testbed.Equal(t, string(content), "unchanged")
	}
}
