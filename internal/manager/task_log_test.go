package manager

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestTaskLogPageIsTheSameForAnySplitOfTheLog(t *testing.T) {
	longLine := strings.Repeat("x", maxLogLineBytes-1)
	log := []byte("one\n\n" + longLine + "é\n" + longLine + "y\nlast")
	expected := []TaskLogLine{{2, ""}, {3, longLine}, {4, "é"}, {5, longLine + "y"}, {6, "last"}}
	for _, partSize := range []int{1, 7, maxLogLineBytes, len(log)} {
		builder := taskLogPageBuilder{query: TaskLogQuery{Lines: len(expected)}}
		for part := range slices.Chunk(log, partSize) {
			_, err := builder.Write(part)
			requireNoError(t, err)
			builder.buildPage()
		}
		page := builder.buildPage()
		assertEqual(t, slices.Equal(page.Lines, expected), true)
		assertEqual(t, page.EarlierCount, 1)
	}
}

func TestTaskLogIsReadAgainOnlyAfterItChanges(t *testing.T) {
	manager := newTestManager(t)
	board := openTestBoard(t)
	id := createTestTask(t, board).ID
	logPath := board.LogPath(id)
	readLines := func() string {
		page, err := manager.ReadTaskLogPage(t.Context(), board, id, TaskLogQuery{Search: "O"})
		requireNoError(t, err)
		return fmt.Sprint(page.Lines)
	}
	assertEqual(t, readLines(), "[]")
	requireNoError(t, os.MkdirAll(filepath.Dir(logPath), 0o700))
	requireNoError(t, os.WriteFile(logPath, []byte("one\nsix\ntwo\n"), 0o600))
	assertEqual(t, readLines(), "[{1 one} {3 two}]")

	// Other content with the same size and time shows whether the file is read.
	info, err := os.Stat(logPath)
	requireNoError(t, err)
	requireNoError(t, os.WriteFile(logPath, []byte("ONE\nSIX\nTWO\n"), 0o600))
	requireNoError(t, os.Chtimes(logPath, info.ModTime(), info.ModTime()))
	assertEqual(t, readLines(), "[{1 one} {3 two}]")

	requireNoError(t, os.WriteFile(logPath, []byte("rotated\n"), 0o600))
	assertEqual(t, readLines(), "[{1 rotated}]")
}
