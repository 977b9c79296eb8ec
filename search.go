package berth

import (
	"cmp"
	"context"

	"github.com/berth/berth/internal/wire"
)

// Query searches for lines or files. Hidden files are searched; binary files, .git
// and whatever .gitignore names are not. An ignored path is searched if it is Path. Symlinks are not followed.
type Query struct {
	// Pattern is a regular expression in RE2 syntax, which matches within one
	// line. If it is empty, the files that Glob matches are listed.
	Pattern string
	// Literal takes Pattern as plain text.
	Literal bool
	// IgnoreCase applies to Pattern, or to Glob if there is none.
	IgnoreCase bool
	// Path is a directory or a file. It defaults to the working directory.
	Path string
	// Glob chooses files by name, as *.{js,ts} does, or by their path below Path,
	// as src/**/*.go does. A leading ! negates it.
	Glob string
	// NoIgnore also searches what .gitignore names.
	NoIgnore bool

	// ByFile gives one Match for each file, with the Count of its matching lines.
	ByFile bool
	// NewestFirst orders files by time instead of by path. It does not apply to lines.
	NewestFirst bool
	// Context is how many lines to show on each side of a match, at most 50.
	Context int
	// Offset matches are skipped. Limit defaults to 50, and is at most 10,000.
	Offset, Limit int
}

// Found is one page of a search.
type Found struct {
	Matches []Match `json:"matches"`
	// Total counts the matches on all pages.
	Total int `json:"total"`
	// NextOffset is where the next page starts, or 0 if this is the last.
	NextOffset int `json:"next_offset,omitempty"`
	// Ignored and Unreadable count the files and directories that were skipped.
	Ignored    int `json:"ignored"`
	Unreadable int `json:"unreadable"`
}

// Match is a line, or a file.
type Match struct {
	// Path starts with the query's, so other calls take it as it is.
	Path  string `json:"path"`
	Count int    `json:"count,omitempty"`
	Line  int    `json:"line,omitempty"`
	// Text is the line, or 500 bytes around the match in a longer one.
	Text   string   `json:"text,omitempty"`
	Before []string `json:"before,omitempty"`
	After  []string `json:"after,omitempty"`
}

// Search returns one page of matches, in a deterministic order.
func (f Files) Search(ctx context.Context, q Query) (Found, error) {
	res, err := callAsUser(ctx, f, wire.SearchFiles, wire.SearchRequest{
		PathRef: f.newPathRef(q.Path), Pattern: q.Pattern, Literal: q.Literal, IgnoreCase: q.IgnoreCase, Glob: q.Glob, NoIgnore: q.NoIgnore,
		ByFile: q.ByFile, NewestFirst: q.NewestFirst, Context: q.Context, Offset: q.Offset, Limit: cmp.Or(q.Limit, 50),
	})
	if err != nil {
		return Found{}, err
	}
	found := Found{Matches: make([]Match, len(res.Matches)), Total: res.Total, Ignored: res.Ignored, Unreadable: res.Unreadable}
	for i, m := range res.Matches {
		found.Matches[i] = Match{string(m.Path), m.Count, m.Line, m.Text, m.Before, m.After}
	}
	if n := len(res.Matches); n > 0 && q.Offset+n < res.Total {
		found.NextOffset = q.Offset + n
	}
	return found, nil
}
