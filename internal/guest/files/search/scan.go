package search

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"slices"

	"github.com/berth/berth/internal/clip"
	"github.com/berth/berth/internal/guest/environ"
	"github.com/berth/berth/internal/guest/files/rawfile"
	"github.com/berth/berth/internal/guest/files/text"
	"github.com/berth/berth/internal/secret"
	"github.com/berth/berth/internal/wire"
)

const (
	// maxLine is the length beyond which a line is searched in overlapping pieces.
	maxLine, overlap = 4 << 20, 64 << 10
	// maxResultLineLength is how much of a line a result holds.
	maxResultLineLength = 500
)

var errLimitReached = errors.New("limit reached")

// scanner reads files for one goroutine.
type scanner struct {
	matcher
	secrets *environ.Values
	buffer  []byte
	// partial is the start of a line.
	partial []byte
	// visit is given whole lines, the last of which may have no newline.
	visit func(lines []byte) error
	// isLineMatched means that partial is a piece that matches, and stands for its whole line.
	isLineMatched bool
}

func newScanner(p *pattern, secrets *environ.Values) *scanner {
	return &scanner{matcher: p.newMatcher(), secrets: secrets, buffer: make([]byte, wire.MaxData)}
}

// scanFile passes a text file's lines, masked, to visit. It passes nothing of a binary file.
func (s *scanner) scanFile(ctx context.Context, path string, visit func([]byte) error) error {
	f, err := rawfile.Open(path, os.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	s.visit = visit
	s.partial = s.partial[:0]
	s.isLineMatched = false
	var masker *secret.Writer
	out := io.Writer(s)
	if s.secrets.HasMaskedValues() {
		masker = s.secrets.MaskedSet().NewLineWriter(s)
		out = masker
	}
	source := io.Reader(f)
	for first := true; err == nil; first = false {
		var n int
		if n, err = source.Read(s.buffer); err != nil && n == 0 {
			break
		}
		chunk := s.buffer[:n]
		if first {
			if text.MediaType(chunk) != text.Plain {
				return nil
			}
			if text.UTF16Encoding(chunk) != nil {
				source = text.NewUTF16Reader(io.MultiReader(bytes.NewReader(bytes.Clone(chunk)), f))
				continue
			}
			chunk = bytes.TrimPrefix(chunk, []byte(text.BOM))
		}
		if _, err = out.Write(chunk); err == nil {
			err = ctx.Err()
		}
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	if masker != nil {
		if err := masker.Flush(); err != nil {
			return err
		}
	}
	return visit(s.partial)
}

func (s *scanner) Write(p []byte) (int, error) {
	rest := p
	if len(s.partial) > 0 {
		end := findLineEnd(rest, 0)
		if !s.isLineMatched {
			s.partial = append(s.partial, rest[:end]...)
		}
		if end == 0 || rest[end-1] != '\n' {
			s.truncatePartial()
			return len(p), nil
		}
		if err := s.visit(s.partial); err != nil {
			return 0, err
		}
		rest = rest[end:]
		s.isLineMatched = false
	}
	completeLength := bytes.LastIndexByte(rest, '\n') + 1
	s.partial = append(s.partial[:0], rest[completeLength:]...)
	return len(p), s.visit(rest[:completeLength])
}

// truncatePartial keeps a very long line from filling memory.
func (s *scanner) truncatePartial() {
	if len(s.partial) > maxLine && !s.isLineMatched {
		if s.isLineMatched = s.find(s.partial) >= 0; !s.isLineMatched {
			s.partial = append(s.partial[:0], s.partial[len(s.partial)-overlap:]...)
		}
	}
}

// countMatches returns how many lines of a file match.
func (s *scanner) countMatches(ctx context.Context, path string) (n int, err error) {
	err = s.scanFile(ctx, path, func(lines []byte) error {
		for hit := s.find(lines); hit >= 0; hit = s.find(lines) {
			n++
			lines = lines[findLineEnd(lines, hit):]
		}
		return nil
	})
	return n, err
}

// excerpt picks matches, with their context, from the lines of one file.
type excerpt struct {
	matcher
	context int
	// The first skip matches are skipped, and then matchLimit are collected, until remainingBytes is used up.
	skip, matchLimit, remainingBytes int

	number  int
	recent  []string
	matches []wire.SearchMatch
}

func (e *excerpt) visitLines(lines []byte) error {
	for len(lines) > 0 {
		full := len(e.matches) == e.matchLimit || e.remainingBytes <= 0
		if full && (len(e.matches) == 0 || e.number >= e.matches[len(e.matches)-1].Line+e.context) {
			return errLimitReached
		}
		hit := -1
		if !full {
			hit = e.find(lines)
		}
		if hit < 0 {
			e.skipLines(lines)
			break
		}
		start := bytes.LastIndexByte(lines[:hit], '\n') + 1
		end := findLineEnd(lines, hit)
		e.skipLines(lines[:start])
		if e.skip--; e.skip < 0 {
			m := wire.SearchMatch{Line: e.number + 1, Text: formatLine(lines[start:end], hit-start), Before: slices.Clone(e.recent)}
			e.matches = append(e.matches, m)
			e.remainingBytes -= len(m.Text)
			for _, line := range m.Before {
				e.remainingBytes -= len(line)
			}
		}
		e.skipLines(lines[start:end])
		lines = lines[end:]
	}
	return nil
}

// skipLines counts lines, and looks at only those that are some match's context.
func (e *excerpt) skipLines(lines []byte) {
	left := bytes.Count(lines, []byte("\n"))
	if len(lines) > 0 && lines[len(lines)-1] != '\n' {
		left++
	}
	if e.context == 0 {
		e.number += left
		return
	}
	for line := range bytes.Lines(lines) {
		e.number++
		left--
		for i := len(e.matches) - 1; i >= 0 && e.matches[i].Line+e.context >= e.number; i-- {
			if m := &e.matches[i]; m.Line < e.number {
				m.After = append(m.After, formatLine(line, 0))
				e.remainingBytes -= len(m.After[len(m.After)-1])
			}
		}
		if left < e.context {
			e.recent = append(e.recent[max(0, len(e.recent)+1-e.context):], formatLine(line, 0))
		}
	}
}

// formatLine gives a line, or the part of a long one that is around an offset.
func formatLine(line []byte, at int) string {
	line = bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r"))
	if len(line) <= maxResultLineLength {
		return text.Decode(string(line))
	}
	var before, after string
	if at > maxResultLineLength*3/4 {
		before = "…"
		line = line[len(clip.Head(line, at-maxResultLineLength/2)):]
	}
	if len(line) > maxResultLineLength {
		after = "…"
		line = clip.Head(line, maxResultLineLength)
	}
	return before + text.Decode(string(line)) + after
}
