package patch

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	_ "github.com/berth/berth/internal/rapidseed"
)

func TestAnIndexFindsWhatAPassDoes(t *testing.T) {
	line := rapid.SampledFrom([]string{"a", "a ", " a", "b", "c  d", "c d", "e", ""})
	rapid.Check(t, func(t *rapid.T) {
		content := strings.Join(rapid.SliceOfN(line, 0, 60).Draw(t, "content"), "\n")
		indexed := newDocument(content, none)
		for tier := range tolerances {
			indexed.indexes[tier].scans = scansBeforeIndex
			expected := rapid.SliceOfN(line, 1, 3).Draw(t, "expected")
			if got, passed := indexed.findLines(expected, tier), newDocument(content, none).findLines(expected, tier); !slices.Equal(got, passed) {
				t.Fatalf("tier %d: got %v, expected %v", tier, got, passed)
			}
		}
		part := line.Draw(t, "part")
		var holding []int
		for i, text := range splitLines(content) {
			if strings.Contains(text, part) {
				holding = append(holding, i)
			}
		}
		if got := indexed.findLinesContaining(part); !slices.Equal(got, holding) {
			t.Fatalf("got %v, expected %v", got, holding)
		}
	})
}
