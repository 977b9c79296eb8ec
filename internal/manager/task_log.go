package manager

import (
	"cmp"
	"context"
	"strings"
	"sync"

	"github.com/berth/berth/internal/clip"
	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/kanban/worker"
	"github.com/berth/berth/internal/wire"
)

const (
	defaultLogPageLines = 500
	// maxLogLineBytes is the length at which a line of a TaskLogPage is split.
	maxLogLineBytes = 4096
	// maxCachedLogPages bounds a taskLogCache.
	maxCachedLogPages = 16
)

// TaskLogQuery chooses a page of a task's log.
type TaskLogQuery struct {
	Search string `query:"search" doc:"Only the lines that contain this, in any case."`
	Before int    `query:"before" doc:"Only the lines with a lower number. Without it, the page is the newest."`
	Lines  int    `query:"lines" doc:"500 by default, 5,000 at most."`
}

// TaskLogLine is a line of a task's log. One over 4,096 bytes counts as several.
type TaskLogLine struct {
	Number int    `json:"number"`
	Text   string `json:"text"`
}

// TaskLogPage is consecutive matching lines, oldest first.
type TaskLogPage struct {
	Lines        []TaskLogLine `json:"lines"`
	EarlierCount int           `json:"earlier_count" doc:"The number of matching lines before these."`
}

// ReadTaskLogPage searches what a task's workers have written, a live one included.
// A repeated query reads only what a live worker has written since.
func (m *Manager) ReadTaskLogPage(ctx context.Context, board *kanban.Board, id string, query TaskLogQuery) (TaskLogPage, error) {
	query.Lines = cmp.Or(query.Lines, defaultLogPageLines)
	query.Search = strings.ToLower(query.Search)
	if query.Lines < 0 || query.Lines > maxLogLines || query.Before < 0 {
		return TaskLogPage{}, wire.Errorf(wire.Invalid, "lines must be from 1 to %d, and before cannot be negative; they are %d and %d",
			maxLogLines, query.Lines, query.Before)
	}
	key := taskLogKey{logPath: board.LogPath(id), query: query}
	reader := m.taskLogs.takeReader(key)
	restart := func() { reader.builder = taskLogPageBuilder{query: query} }
	if err := reader.cursor.ReadNew(ctx, board, id, &reader.builder, restart); err != nil {
		return TaskLogPage{}, err
	}
	defer m.taskLogs.storeReader(key, reader)
	return reader.builder.buildPage(), nil
}

type taskLogKey struct {
	logPath string
	query   TaskLogQuery
}

// taskLogReader has given builder the log up to cursor.
type taskLogReader struct {
	cursor  worker.LogCursor
	builder taskLogPageBuilder
}

// taskLogCache holds the readers of recent queries. A request takes its reader out while it uses it.
type taskLogCache struct {
	mu      sync.Mutex
	readers map[taskLogKey]*taskLogReader
}

func (c *taskLogCache) takeReader(key taskLogKey) *taskLogReader {
	c.mu.Lock()
	defer c.mu.Unlock()
	reader := cmp.Or(c.readers[key], &taskLogReader{})
	delete(c.readers, key)
	return reader
}

func (c *taskLogCache) storeReader(key taskLogKey, reader *taskLogReader) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.readers == nil || len(c.readers) >= maxCachedLogPages {
		c.readers = map[taskLogKey]*taskLogReader{}
	}
	c.readers[key] = reader
}

// taskLogPageBuilder is written a log, in parts of any size, and keeps only the lines of one page.
type taskLogPageBuilder struct {
	// query has its default Lines, and a Search in lower case.
	query     TaskLogQuery
	page      TaskLogPage
	lineCount int
	// partialLine is the text after the last complete line.
	partialLine string
}

func (b *taskLogPageBuilder) Write(data []byte) (int, error) {
	rest := b.partialLine + string(data)
	for {
		line, _, isComplete := strings.Cut(rest[:min(len(rest), maxLogLineBytes+1)], "\n")
		if len(line) > maxLogLineBytes {
			line = clip.Head(line, maxLogLineBytes)
		} else if !isComplete {
			b.partialLine = strings.Clone(rest)
			return len(data), nil
		}
		rest = strings.TrimPrefix(rest[len(line):], "\n")
		b.addLine(line)
	}
}

func (b *taskLogPageBuilder) addLine(line string) {
	b.lineCount++
	if b.query.Before > 0 && b.lineCount >= b.query.Before {
		return
	}
	if b.query.Search != "" && !strings.Contains(strings.ToLower(line), b.query.Search) {
		return
	}
	b.page.Lines = append(b.page.Lines, TaskLogLine{Number: b.lineCount, Text: strings.Clone(line)})
	if len(b.page.Lines) > b.query.Lines {
		b.page.Lines = b.page.Lines[1:]
		b.page.EarlierCount++
	}
}

// buildPage returns the page as it would be if the log ended here.
func (b *taskLogPageBuilder) buildPage() TaskLogPage {
	final := *b
	final.page.Lines = append([]TaskLogLine{}, b.page.Lines...)
	if b.partialLine != "" {
		final.addLine(b.partialLine)
	}
	return final.page
}
