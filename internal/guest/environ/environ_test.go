package environ

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	_ "github.com/berth/berth/internal/rapidseed"
	"github.com/berth/berth/internal/wire"
)

func TestMaskingDoesNotDependOnChunks(t *testing.T) {
	var store Store
	store.Update([]wire.Variable{
		{Name: "A", Value: []byte("abababab"), Masked: true},
		{Name: "B", Value: []byte("ababababcc"), Masked: true},
		{Name: "SHORT", Value: []byte("cc"), Masked: true},
		{Name: "PLAIN", Value: []byte("cccccccc")},
	})
	whole := strings.NewReplacer("ababababcc", "[masked:B]", "abababab", "[masked:A]")
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOf(rapid.SampledFrom([]string{"ab", "abab", "abababab", "c", "cccc", "a"})).Draw(t, "text"), "")
		var out strings.Builder
		m := store.Current().MaskedSet().NewWriter(&out)
		for rest := text; rest != ""; {
			n := rapid.IntRange(1, len(rest)).Draw(t, "cut")
			_, _ = m.Write([]byte(rest[:n]))
			rest = rest[n:]
		}
		_ = m.Flush()
		if expected := whole.Replace(text); out.String() != expected {
			t.Fatalf("got %q, expected %q", out.String(), expected)
		}
	})
}

func TestMultilineSecretIsMaskedWithEitherLineEnding(t *testing.T) {
	var store Store
	store.Update([]wire.Variable{{Name: "KEY", Value: []byte("first\nsecond"), Masked: true}})
	const text = "a first\nsecond b first\r\nsecond c"
	if got := store.Current().MaskedSet().Mask(text); got != "a [masked:KEY] b [masked:KEY] c" {
		t.Errorf("masked output: got %q", got)
	}
	if got := store.Current().MaskPreservingLines(text); got != "a [masked:KEY]\n b [masked:KEY]\n c" {
		t.Errorf("masked lines: got %q", got)
	}
}

func TestRotationDuringAStreamMasksBothValues(t *testing.T) {
	var store Store
	jobVariable := wire.Variable{Name: "JOB", Value: []byte("job-secret"), Masked: true}
	store.Update([]wire.Variable{{Name: "TOKEN", Value: []byte("first-secret"), Masked: true}})
	var output strings.Builder
	writer := store.Current().MaskedSet(jobVariable).NewWriter(&output)
	_, _ = writer.Write([]byte("first-"))
	store.Update([]wire.Variable{{Name: "TOKEN", Value: []byte("second-secret"), Masked: true}})
	writer.SetSecrets(store.Current().MaskedSet(jobVariable))
	_, _ = writer.Write([]byte("secret second-secret job-secret"))
	_ = writer.Flush()
	if got := output.String(); got != "[masked:TOKEN] [masked:TOKEN] [masked:JOB]" {
		t.Errorf("got %q", got)
	}
}

func TestPlaceholdersFollowTheCurrentValue(t *testing.T) {
	var store Store
	store.Update([]wire.Variable{{Name: "TOKEN", Value: []byte("first-secret")}})
	store.Update([]wire.Variable{{Name: "TOKEN", Value: []byte("second-secret")}})
	store.Update([]wire.Variable{{Name: "TOKEN", Absent: true}})
	hidden := store.Current().NewPlaceholderReplacer("salt")("a first-secret b second-secret")
	if got := store.Current().ExpandPlaceholders(hidden); got != "a second-secret b second-secret" {
		t.Errorf("got %q", got)
	}

	var restarted Store
	restarted.Update([]wire.Variable{{Name: "TOKEN", Absent: true}})
	if restarted.Current().ListMissing(hidden) == nil {
		t.Error("revealed a value that no caller has sent")
	}
}
