package manager

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/berth/berth/internal/wire"
)

func TestDiffCacheBoundsFilesAndEvictsTheOldest(t *testing.T) {
	const binary = "diff --git a/image b/image\nGIT binary patch\n"
	large := "diff --git a/large b/large\n" + strings.Repeat("+diff --git a/x b/x\n", maxFilePatchBytes/16)
	var cache DiffCache
	var ids []string
	for index := range maxCachedDiffBytes/maxFilePatchBytes + 1 {
		id, err := cache.Add(fmt.Sprintf("%sliteral %d\n\n%s", binary, index, large), 2)
		if err != nil {
			t.Fatal(err)
		}
		ids = append(ids, id)
	}
	if _, err := cache.GetFilePatch(ids[0], 0); !errors.Is(err, wire.NotFound) {
		t.Errorf("the oldest diff: %v", err)
	}
	newest := ids[len(ids)-1]
	if patch, err := cache.GetFilePatch(newest, 0); patch != (FilePatch{Patch: binary}) {
		t.Errorf("the binary file has %+v: %v", patch, err)
	}
	patch, err := cache.GetFilePatch(newest, 1)
	if !patch.Truncated || len(patch.Patch) > maxFilePatchBytes || !strings.HasSuffix(patch.Patch, "b/x\n") {
		t.Errorf("the large file has %d bytes, truncated %v: %v", len(patch.Patch), patch.Truncated, err)
	}
	if _, err := cache.GetFilePatch(newest, 2); !errors.Is(err, wire.Invalid) {
		t.Errorf("an index past the end: %v", err)
	}
}
