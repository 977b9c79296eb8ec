package mcp

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sort"
	"strings"

	"github.com/berth/berth/internal/clip"
)

// Sizes are in bytes of JSON, where a control character takes six. Codex
// truncates a result at 40,000 bytes, and Claude Code at 50,000 characters.
const (
	// maxResult is the size that no result reaches.
	maxResult = 40_000
	// maxFields bounds a result without its notices.
	maxFields  = 36_000
	maxNotices = 3_000
	// maxOutput bounds the text in a result whose other fields are short.
	maxOutput = 35_000
	// maxError bounds an error, which may quote what the caller sent.
	maxError = 16_000
)

func measureJSON(v any) int {
	encoded, _ := encodeJSON(v) // buildToolResult reports a value that cannot be encoded.
	return len(encoded)
}

// findLargest returns the largest count up to maxCount for which the JSON of
// build(count) has at most maxSize bytes, or else 0. Its last call is build(count).
func findLargest(maxCount, maxSize int, build func(count int) any) int {
	if measureJSON(build(maxCount)) <= maxSize {
		return maxCount
	}
	count := max(0, sort.Search(maxCount, func(count int) bool { return measureJSON(build(count)) > maxSize })-1)
	build(count)
	return count
}

// FitResult returns the largest count of items, up to maxCount, for which
// build returns a result that clients receive whole. Its last call is build(count).
func FitResult(maxCount int, build func(count int) any) int {
	return findLargest(maxCount, maxFields, build)
}

// joinEnds joins about size bytes from the head and tail of text, which stands
// for totalSize bytes. path, if set, is a file that has them all.
func joinEnds(text string, size int, totalSize int64, path string) string {
	return clip.JoinTruncated(text[:size*2/5], text[len(text)-size*3/5:], totalSize, path)
}

// truncateMiddle keeps as much of the head and tail of text as fits in maxSize bytes of JSON.
func truncateMiddle(text string, maxSize int) string {
	if len(text) <= maxSize && measureJSON(text) <= maxSize {
		return text
	}
	var truncated string
	findLargest(min(len(text), maxSize), maxSize, func(size int) any {
		truncated = joinEnds(text, size, int64(len(text)), "")
		return truncated
	})
	return truncated
}

// fitNotices bounds notices to maxNotices, and keeps the first and the last of them.
func fitNotices(notices []string) []string {
	if len(notices) == 0 || measureJSON(notices) <= maxNotices {
		return notices
	}
	return []string{truncateMiddle(strings.Join(notices, "\n"), maxNotices)}
}

// fitObject shortens the longest strings and arrays of a result that its tool
// has left over maxFields, and returns a notice that names them.
func fitObject(object []byte) (fitted []byte, notice string, err error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(object, &fields); err != nil {
		return nil, "", fmt.Errorf("decode the result: %w", err)
	}
	shortened := map[string]bool{}
	for len(object) > maxFields {
		name := slices.MaxFunc(slices.Sorted(maps.Keys(fields)), func(a, b string) int { return len(fields[a]) - len(fields[b]) })
		maxSize := max(len(fields[name])-(len(object)-maxFields), min(len(fields[name])/2, maxFields/4))
		var text string
		var items []json.RawMessage
		var value any
		switch {
		case json.Unmarshal(fields[name], &text) == nil:
			value = truncateMiddle(text, maxSize)
		case json.Unmarshal(fields[name], &items) == nil:
			value = items[:findLargest(len(items), maxSize, func(count int) any { return items[:count] })]
		}
		encoded, _ := encodeJSON(value) // It was decoded from JSON.
		if value == nil || len(encoded) >= len(fields[name]) {
			return nil, "", fmt.Errorf("the call succeeded, and its result of %d bytes is over the limit of %d", len(object), maxFields)
		}
		fields[name] = encoded
		shortened[name] = true
		object, _ = encodeJSON(fields)
	}
	return object, "The result was too long, so these fields are truncated: " + strings.Join(slices.Sorted(maps.Keys(shortened)), ", "), nil
}
