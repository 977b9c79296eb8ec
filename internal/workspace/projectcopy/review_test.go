package projectcopy

import (
	"strings"
	"testing"
)

func TestApplyTakesOnlyTheReviewedVersions(t *testing.T) {
	for name, test := range map[string]struct{ laterEdit, path, expected string }{
		"unchanged":  {"touch new", "", "added new; renamed a z"},
		"other file": {"echo more >> z; echo x > extra", "new", "added new"},
		"content":    {"echo two > new", "new", "reviewed version: new"},
		"mode":       {"chmod +x new", "", "reviewed version: new"},
		"added":      {"echo x > extra", "", "reviewed version: extra"},
		"reverted":   {"rm new", "", "applied or reverted"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newCopiedFixture(t, initRepository)
			f.runInCopy("mv a z; echo one > new")
			paths := strings.Fields(test.path)
			reviewed, err := f.Diff(t.Context(), nil, nil)
			requireNoError(t, err)
			for _, change := range reviewed {
				if test.path == "" || change.Path == test.path {
					f.ExpectedVersions = append(f.ExpectedVersions, change.Version)
				}
			}
			f.runInCopy(test.laterEdit)
			before := readTree(t, f.hostDir)
			result := formatResult(f.Apply(t.Context(), paths))
			if !strings.HasSuffix(result, test.expected) {
				t.Fatalf("got %q, expected %q", result, test.expected)
			}
			if strings.HasPrefix(result, "error") {
				requireSameTree(t, readTree(t, f.hostDir), before)
			}
		})
	}
}
