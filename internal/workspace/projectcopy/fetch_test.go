package projectcopy

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/berth/berth/internal/workspace/hostgit"
)

// One gateway fetches the results of several tasks into their repository at once.
func TestConcurrentFetchesOfLFSContent(t *testing.T) {
	t.Parallel()
	const copyCount, objectCount = 3, 20
	repository := hostgit.Repository{CommonDir: t.TempDir()}
	contentsByName := map[string]string{}
	var copies []*guestRepository
	for copyIndex := range copyCount {
		f := newFixture(t, "")
		for objectIndex := range objectCount {
			content := fmt.Sprint(copyIndex, objectIndex)
			id := fmt.Sprintf("%x", sha256.Sum256([]byte(content)))
			name := filepath.Join(lfsObjectsPrefix, id[:2], id[2:4], id)
			contentsByName[name] = content
			requireNoError(t, gitTexts{name: content}.writeTo(f.guestDir))
		}
		files, err := f.Guest.scan(t.Context(), nil, nil)
		requireNoError(t, err)
		copies = append(copies, &guestRepository{Guest: f.Guest, files: files})
	}
	var fetches errgroup.Group
	for _, copied := range copies {
		fetches.Go(func() error { return fetchLFSContent(t.Context(), repository, copied) })
	}
	requireNoError(t, fetches.Wait())
	for name, expected := range contentsByName {
		content, err := os.ReadFile(filepath.Join(repository.CommonDir, name))
		requireNoError(t, err)
		requireEqual(t, string(content), expected)
	}
}
