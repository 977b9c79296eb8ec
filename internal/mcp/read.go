package mcp

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/clip"
	"github.com/berth/berth/internal/wire"
)

// maxColumn is the last column from which a page of a long line can be requested.
const maxColumn = wire.MaxPage - maxResult

type readArgs struct {
	Path   string `json:"path"`
	Offset int    `json:"offset,omitempty" jsonschema:"First line, from 1. Negative counts from the end."`
	Limit  int    `json:"limit,omitempty" min:"0" jsonschema:"Lines; default 2000."`
	Column int    `json:"column,omitempty" min:"0" jsonschema:"Read only the long line at offset, from this byte on: 1, then next_column."`
}

type readResult struct {
	Content    string `json:"content"`
	TotalLines int    `json:"total_lines"`
	FileSize   int64  `json:"file_size"`
	Truncated  bool   `json:"truncated"`
	NextOffset int    `json:"next_offset,omitempty"`
	NextColumn int    `json:"next_column,omitempty"`
	Hint       string `json:"hint,omitempty"`
}

func (s *session) newReadTool() Tool {
	return newSandboxTool(s, "read_file",
		`Read a text file in the sandbox as numbered lines ("12|text"), a page at a time, or view a PNG, JPEG, GIF or WebP image.`,
		EffectRead, readFile)
}

func readFile(ctx context.Context, p sandboxContext, args readArgs) (any, error) {
	lineRange := berth.LineRange{Offset: args.Offset, Limit: args.Limit, MaxBytes: maxOutput}
	if args.Column > maxColumn {
		return nil, fmt.Errorf("column is %d, and must be at most %d; read the rest with terminal and cut -b", args.Column, maxColumn)
	}
	if args.Column > 0 {
		// The marker of a truncated line then comes after all that a result can hold.
		lineRange = berth.LineRange{Offset: args.Offset, Limit: 1, MaxBytes: wire.MaxPage, MaxLine: args.Column + maxResult}
	}
	page, err := p.files().ReadLines(ctx, p.project.mapPath(args.Path), lineRange)
	switch {
	case err != nil:
		return nil, err
	case len(page.Image) > 0:
		result := imageResult{page.Image, page.MediaType, p.Mask(page.Path)}
		return result, result.check()
	case page.Binary:
		return nil, fmt.Errorf("%s is not text (%s, %d bytes); inspect it with terminal", page.Path, page.MediaType, page.Size)
	case args.Column > 0 && page.Lines > 0:
		return fitColumns(page, args.Column), nil
	}
	return fitLines(page), nil
}

// fitLines returns the first lines of page that fit in a result.
func fitLines(page berth.Page) readResult {
	res := readResult{TotalLines: page.TotalLines, FileSize: page.Size}
	if page.CutLines > 0 {
		res.Hint = `A line that ends with "… [N more bytes]" is truncated; give its number as offset, with column 1, to read all of it.`
	} else if page.Lines == 0 && page.TotalLines > 0 {
		res.Hint = "offset is past the last line."
	}
	lines := slices.Collect(strings.Lines(page.Text))
	FitResult(len(lines), func(lineCount int) any {
		res.Content = strings.Join(lines[:lineCount], "")
		res.NextOffset = page.NextOffset
		if lineCount < len(lines) {
			res.NextOffset = page.FirstLine + lineCount
		}
		res.Truncated = res.NextOffset > 0 || page.CutLines > 0
		return res
	})
	return res
}

// fitColumns returns the part of page's one line, from column on, that fits in a result.
func fitColumns(page berth.Page, column int) readResult {
	number, line, _ := strings.Cut(strings.TrimSuffix(page.Text, "\n"), "|")
	start := len(clip.Head(line, column-1))
	rest := line[start:]
	res := readResult{TotalLines: page.TotalLines, FileSize: page.Size}
	FitResult(min(len(rest), maxOutput), func(size int) any {
		part := clip.Head(rest, size)
		res.Content = number + "|" + part + "\n"
		res.Truncated = len(part) < len(rest)
		res.NextColumn = 0
		if res.Truncated {
			res.NextColumn = start + len(part) + 1
		}
		return res
	})
	return res
}
