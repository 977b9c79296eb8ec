package scenarios

import (
	"strings"
	"testing"

	"github.com/berth/berth/internal/kanban/worker"
	"github.com/berth/berth/internal/testbed"
)

func TestLogCursorReadsOnlyNewOutput(t *testing.T) {
	o := newTargetFixture(t, "local")
	id := o.addTask("--command=for word in one two; do echo $word; until test -e " + o.Dir + "/$word; do sleep 0.02; done; done")
	o.tick()
	var cursor worker.LogCursor
	var log strings.Builder
	restartCount := 0
	waitForLog := func(expected string) {
		t.Helper()
		testbed.WaitUntil(t, "the log "+expected, func() bool {
			testbed.Must(t, cursor.ReadNew(t.Context(), o.board, id, &log, func() {
				restartCount++
				log.Reset()
			}))
			return log.String() == expected
		})
	}
	waitForLog("one\n")
	o.Write("one", "")
	waitForLog("one\ntwo\n")
	testbed.Equal(t, restartCount, 1)

	o.Write("two", "")
	o.dispatchUntilDone()
	waitForLog("one\ntwo\n")
	testbed.Equal(t, restartCount, 2)
}
