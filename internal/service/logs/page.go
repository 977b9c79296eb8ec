package logs

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"
	"syscall"
)

// ErrBadCursor means that a cursor is malformed, or that its file has been deleted.
var ErrBadCursor = errors.New("that part of the log is gone")

// PageQuery chooses a page of a log.
type PageQuery struct {
	// Limit is the number of entries, and must be positive.
	Limit int
	// MinLevel leaves out the entries below it. Those that state no level always match.
	MinLevel slog.Level
	// Search, if set, must be in an entry's text, in any case.
	Search string
	// Before is the Page.Earlier of the next newer page. Without it, the page is the newest.
	Before string
}

// Page is consecutive matching entries, oldest first.
type Page struct {
	Entries []Entry `json:"entries"`
	// Earlier is a file's inode and an offset, so neither new lines nor a rotation move it.
	Earlier string `json:"earlier,omitempty" doc:"If earlier lines match, pass this as before to get them."`
}

// ReadPage searches all files of the log, from the newest line back.
func (d Dir) ReadPage(query PageQuery) (page Page, err error) {
	page.Entries = []Entry{}
	files, err := d.openAll()
	if err != nil {
		return page, fmt.Errorf("open the log %s: %w", d, err)
	}
	defer closeAll(files)
	defer func() { slices.Reverse(page.Entries) }()
	search := strings.ToLower(query.Search)
	var cursorInode uint64
	var cursorOffset int
	isSkipping := query.Before != ""
	if _, err := fmt.Sscanf(query.Before, "%d-%d", &cursorInode, &cursorOffset); isSkipping && (err != nil || cursorOffset < 0) {
		return page, ErrBadCursor
	}
	var oldestCursor string
	for _, file := range slices.Backward(files) {
		text, inode, err := readLogFile(file)
		if err != nil {
			return page, err
		}
		if isSkipping && inode != cursorInode {
			continue
		}
		if isSkipping {
			text = text[:min(cursorOffset, len(text))]
			isSkipping = false
		}
		for end := strings.LastIndexByte(text, '\n'); end >= 0; {
			start := strings.LastIndexByte(text[:end], '\n') + 1
			entry := parseEntry(text[start:end])
			end = start - 1
			if !entry.hasLevelAtLeast(query.MinLevel) || !strings.Contains(strings.ToLower(entry.Text), search) {
				continue
			}
			if len(page.Entries) == query.Limit {
				page.Earlier = oldestCursor
				return page, nil
			}
			page.Entries = append(page.Entries, entry)
			oldestCursor = fmt.Sprintf("%d-%d", inode, start)
		}
	}
	if isSkipping {
		return page, ErrBadCursor
	}
	return page, nil
}

func readLogFile(file *os.File) (text string, inode uint64, err error) {
	info, err := file.Stat()
	if err != nil {
		return "", 0, fmt.Errorf("read the log: %w", err)
	}
	data, err := io.ReadAll(file)
	if err != nil {
		return "", 0, fmt.Errorf("read the log: %w", err)
	}
	return string(data), info.Sys().(*syscall.Stat_t).Ino, nil
}
