package audit

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"
)

// Query chooses events. The zero value is all of them.
type Query struct {
	Kinds []string
	Since time.Time
	Last  int
}

// Read returns the events, the oldest first, each with its Result folded in. It
// returns fs.ErrNotExist if nothing was ever recorded.
func (l Log) Read(q Query) ([]Event, error) {
	var events []Event
	var seen []fs.FileInfo
	results := map[string]Event{}
	found := false
	needsMore := func() bool { return q.Last <= 0 || len(events) < q.Last }
	// Starting from the newest, a few events cost the same in a record of any length.
	for age := 0; age <= maxRotatedFiles && needsMore(); age++ {
		rest, err := readOnce(l.getFilePath(age), &seen)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for found = found || err == nil; len(rest) > 0 && needsMore(); {
			start := bytes.LastIndexByte(rest[:len(rest)-1], '\n') + 1
			e, isComplete := parseEvent(rest[start:])
			if e.Format > format {
				return nil, fmt.Errorf("%s has format %d, which needs a newer Berth", l.getFilePath(age), e.Format)
			}
			rest = rest[:start]
			if !isComplete {
				continue
			}
			if e.Kind == Result {
				results[e.ID] = e
				continue
			}
			if result, ended := results[e.ID]; ended {
				e.ExitCode = result.ExitCode
				e.DurationMS = result.DurationMS
				e.Error = result.Error
				e.Detail = strings.TrimSpace(e.Detail + " " + result.Detail)
				delete(results, e.ID)
				if end, ended := results[result.Detail]; ended && e.Action == "job" { // it comes under the job's own id
					e.ExitCode = end.ExitCode
					e.DurationMS = end.DurationMS
					e.Error = end.Error
				}
			}
			if (len(q.Kinds) == 0 || slices.Contains(q.Kinds, e.Kind)) && !e.Time.Before(q.Since) {
				events = append(events, e)
			}
		}
	}
	if !found {
		return nil, fs.ErrNotExist
	}
	slices.Reverse(events)
	return events, nil
}

// readOnce gives nothing of a file that was seen under its name before a rotation.
func readOnce(path string, seen *[]fs.FileInfo) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil || slices.ContainsFunc(*seen, func(old fs.FileInfo) bool { return os.SameFile(old, info) }) {
		return nil, err
	}
	*seen = append(*seen, info)
	content := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
	_, err = content.ReadFrom(file)
	return content.Bytes(), err
}

// parseEvent skips what a full disk has left of an earlier line.
func parseEvent(line []byte) (e Event, isComplete bool) {
	// Within a JSON string the quotes would be escaped, so this only starts an event.
	err := json.Unmarshal(line[max(0, bytes.LastIndex(line, []byte(`{"format":`))):], &e)
	return e, err == nil
}
