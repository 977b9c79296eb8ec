package audit

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

func newLog(t testing.TB) Log { return Log(filepath.Join(t.TempDir(), "audit", "task"+ext)) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Error(err)
	}
}

func TestRotationUnderManyWritersLosesNothing(t *testing.T) {
	const writers, each = 8, 160 // two and a half files
	log, text := newLog(t), strings.Repeat("x", 2*maxText)
	var all sync.WaitGroup
	for w := range writers {
		all.Go(func() {
			for i := range each {
				must(t, log.Append(Event{Kind: Command, Subject: text, ID: strconv.Itoa(w*each + i)}))
			}
		})
	}
	all.Wait()
	events, err := log.Read(Query{})
	files, _ := filepath.Glob(string(log) + "*")
	if err != nil || len(events) != writers*each || len(files) != 3 {
		t.Fatalf("%d events in %d files, %v", len(events), len(files), err)
	}
	if got := events[0].Subject[maxText:]; got != "... (32768 bytes)" {
		t.Errorf("a long text ends with %q", got)
	}
}

func TestARotationDuringAReadRepeatsNothing(t *testing.T) {
	log := newLog(t)
	must(t, log.Append(Event{Kind: File}))
	must(t, os.Link(log.getFilePath(0), log.getFilePath(1))) // the reader meets it under both names
	if events, err := log.Read(Query{}); err != nil || len(events) != 1 {
		t.Errorf("got %+v, %v", events, err)
	}
}

func TestAResultIsFoldedAfterAnotherWriterHasRotated(t *testing.T) {
	log := newLog(t)
	appender := Appender{Log: log}
	defer appender.Close()
	must(t, appender.Append(Event{Kind: Command, ID: "a"}))
	must(t, os.Rename(log.getFilePath(0), log.getFilePath(1)))
	must(t, log.Append(Event{Kind: File}))
	must(t, appender.Append(Event{Kind: Result, ID: "a", Error: "failed"}))
	if events, err := log.Read(Query{}); err != nil || len(events) != 2 || events[0].Error != "failed" {
		t.Errorf("got %+v, %v", events, err)
	}
}

func TestOldFilesAreDropped(t *testing.T) {
	log := newLog(t)
	for range maxRotatedFiles + 2 {
		must(t, log.Append(Event{Kind: File}))
		must(t, os.Truncate(string(log), maxFile))
		must(t, log.Append(Event{Kind: File}))
	}
	if files, _ := filepath.Glob(string(log) + "*"); len(files) != maxRotatedFiles {
		t.Errorf("the files are %q", files)
	}
}

func TestReadFoldsResultsAndSkipsTornLines(t *testing.T) {
	log := newLog(t)
	if _, err := log.Read(Query{}); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
	const hostile = "echo '\n{\"format\":1,\"kind\":\"file\"}"
	must(t, log.Append(Event{Kind: Command, Subject: hostile, ID: "a"}))
	appender := Appender{Log: log}
	defer appender.Close()
	must(t, appender.write([]byte(`{"format":1,"kind":"comm`)))
	must(t, log.Append(Event{Kind: Result, ID: "a", ExitCode: new(3)}))
	events, err := log.Read(Query{})
	if err != nil || len(events) != 1 || events[0].Subject != hostile || events[0].ExitCode == nil || *events[0].ExitCode != 3 {
		t.Errorf("got %+v, %v", events, err)
	}
}

func TestExpireSkipsExistingSandboxes(t *testing.T) {
	log, sandboxes := newLog(t), t.TempDir()
	gone := Log(filepath.Join(filepath.Dir(string(log)), "gone"+ext))
	must(t, errors.Join(log.Append(Event{}), gone.Append(Event{}), os.Mkdir(filepath.Join(sandboxes, "task"), 0o700)))
	for before, expected := range []int{2, 1} {
		log.Expire(sandboxes, time.Now().Add(time.Duration(2*before-1)*time.Hour))
		if entries, _ := os.ReadDir(filepath.Dir(string(log))); len(entries) != expected || entries[expected-1].Name() != "task"+ext {
			t.Errorf("got %v, expected %d", entries, expected)
		}
	}
}

func BenchmarkAppend(b *testing.B) {
	log := newLog(b)
	for b.Loop() {
		must(b, log.Append(Event{Kind: Command, Action: "exec", Subject: "echo hi", ID: "abcdef"}))
	}
}

func TestExpireKeepsTheNewestOrphans(t *testing.T) {
	log := newLog(t)
	orphan := func(n int) Log { return Log(filepath.Join(filepath.Dir(string(log)), strconv.Itoa(n)+ext)) }
	for n := range maxOrphans + 20 {
		at := time.Now().Add(-time.Duration(n+1) * time.Minute)
		must(t,
			errors.Join(orphan(n).Append(Event{}), os.Chtimes(string(orphan(n)), at, at), os.Link(string(orphan(n)), orphan(n).getFilePath(2))))
	}
	must(t, log.Append(Event{}))
	log.Expire(t.TempDir(), time.Time{})
	files, _ := filepath.Glob(filepath.Join(filepath.Dir(string(log)), "*"))
	if len(files) != 2*maxOrphans-1 || !slices.Contains(files, string(log)) || !slices.Contains(files, orphan(maxOrphans-2).getFilePath(2)) {
		t.Errorf("%d files are left: %q", len(files), files)
	}
}

func TestAQueryChoosesFromTheNewest(t *testing.T) {
	log := Log(filepath.Join(t.TempDir(), "a"+ext))
	for i, e := range []Event{
		{Kind: Command, Subject: "a", ID: "1"}, {Kind: File, Subject: "b"}, {Kind: Command, Subject: "c", ID: "2"},
		{Kind: Result, ID: "1", Error: "!"}, {Kind: File, Subject: "d"},
	} {
		if err := log.Append(e); err != nil {
			t.Fatal(err)
		}
		if i == 1 { // a command and its result are in different files
			_ = os.Rename(log.getFilePath(0), log.getFilePath(1))
		}
	}
	for expected, q := range map[string]Query{
		"a!bcd": {Last: 9}, "cd": {Last: 2}, "a!c": {Kinds: []string{Command}}, "bd": {Kinds: []string{File}, Last: 2}, "": {Since: time.Now().Add(time.Hour)},
	} {
		events, err := log.Read(q)
		var got strings.Builder
		for _, e := range events {
			got.WriteString(e.Subject + e.Error)
		}
		if err != nil || got.String() != expected {
			t.Errorf("%+v: got %q, %v; want %q", q, &got, err, expected)
		}
	}
}
