package logs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func readTexts(t *testing.T, d Dir, q Query) (lines []string) {
	t.Helper()
	entries, err := d.Tail(q)
	if err != nil {
		t.Fatal(err)
	}
	for _, e := range entries {
		if e.Time.IsZero() {
			t.Errorf("%q has no time", e.Text)
		}
		lines = append(lines, e.Level+":"+e.Text)
	}
	return lines
}

func TestLevelsAndCounts(t *testing.T) {
	d := Dir(filepath.Join(t.TempDir(), "log"))
	if got := readTexts(t, d, Query{Lines: -1}); got != nil {
		t.Errorf("a missing log gave %q", got)
	}
	w := d.Writer()
	_, _ = fmt.Fprint(w, "time=2027-01-02T15:04:05Z level=INFO msg=one title=\"level=ERROR\"\nlevel=WARN ")
	_, _ = fmt.Fprint(w, "msg=two\npanic: three\nlevel=DEBUG msg=\"and four\"\nnot ended")
	one, two, three, four := `info:one title="level=ERROR"`, "warn:two", ":panic: three", "debug:and four"
	for q, expected := range map[Query][]string{
		{Lines: -1}:                   {one, two, three, four},
		{Lines: 0}:                    nil,
		{Lines: 2}:                    {three, four},
		{Lines: 2, Level: "info"}:     {two, three},
		{Lines: 10, Level: "WARNING"}: {two, three},
		{Lines: 10, Level: "error"}:   {three},
	} {
		if got := readTexts(t, d, q); !slices.Equal(got, expected) {
			t.Errorf("%+v gave %q, expected %q", q, got, expected)
		}
	}
	if _, err := d.Tail(Query{Level: "loud"}); err == nil || !strings.Contains(err.Error(), `the level "loud" is none of`) {
		t.Errorf("an unknown level gives %v", err)
	}
}

func formatNumberedLine(i int) string { return fmt.Sprintf("%d %s", i, strings.Repeat("x", 50_000)) }

func TestRotationKeepsTheNewestWithinItsBound(t *testing.T) {
	d := Dir(t.TempDir())
	w := d.Writer()
	for i := range 300 {
		_, _ = fmt.Fprintln(w, formatNumberedLine(i))
	}
	old, _ := d.listRotatedFiles()
	if len(old) != MaxOldFiles {
		t.Errorf("%d old files", len(old))
	}
	for _, path := range append(old, d.getCurrentPath()) {
		if info, err := os.Stat(path); err != nil || info.Size() > MaxFileBytes {
			t.Errorf("%s is too large or missing: %v", path, err)
		}
	}
	got := readTexts(t, d, Query{Lines: 100})
	if len(got) != 100 {
		t.Fatalf("%d lines", len(got))
	}
	for i, line := range got {
		if line != ":"+formatNumberedLine(200+i) {
			t.Fatalf("line %d is %.20q", i, line)
		}
	}
}

func TestFollowingLosesNothingToRotation(t *testing.T) {
	const count = 150 // fills seven files
	d := Dir(filepath.Join(t.TempDir(), "log"))
	written := make(chan struct{})
	go func() {
		defer close(written)
		for w, i := d.Writer(), 0; i < count; i++ {
			_, _ = fmt.Fprintln(w, formatNumberedLine(i))
		}
	}()
	ctx, cancel := context.WithCancel(t.Context())
	next := 0
	err := d.Follow(ctx, Query{Lines: -1}, func(e Entry) error {
		if e.Text != formatNumberedLine(next) {
			return fmt.Errorf("line %d is %.20q", next, e.Text)
		}
		if next++; next == count {
			cancel()
		}
		return nil
	})
	if cancel(); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
	<-written
}
