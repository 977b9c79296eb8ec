package capture

import (
	"bytes"
	"os"
	"testing"

	"pgregory.net/rapid"

	"github.com/berth/berth/internal/guest/environ"
	"github.com/berth/berth/internal/guest/proc"
	_ "github.com/berth/berth/internal/rapidseed"
)

func TestEndsAndFileMatchTheStream(t *testing.T) {
	store := Store{t.TempDir(), proc.NewGate(), &environ.Store{}}
	rapid.Check(t, func(t *rapid.T) {
		limit := rapid.IntRange(1, 60).Draw(t, "limit")
		w := store.New(limit)
		var all []byte
		for _, chunk := range rapid.SliceOf(rapid.SliceOf(rapid.Byte())).Draw(t, "chunks") {
			_, _ = w.Write(chunk)
			all = append(all, chunk...)
		}
		got := w.Finish()
		if len(all) == 0 && got == nil {
			return
		}
		if got.Size != int64(len(all)) || len(got.Head)+len(got.Tail) != min(limit, len(all)) ||
			!bytes.HasPrefix(all, got.Head) || !bytes.HasSuffix(all, got.Tail) {
			t.Fatalf("captured %+v of %q", got, all)
		}
		if saved, _ := os.ReadFile(got.Path); len(all) > limit && !bytes.Equal(saved, all) {
			t.Fatalf("the file holds %q of %q", saved, all)
		}
	})
	if entries, _ := os.ReadDir(store.Dir); len(entries) > maxFiles {
		t.Errorf("%d files kept", len(entries))
	}
}
