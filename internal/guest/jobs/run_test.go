package jobs

import (
	"io"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/berth/berth/internal/guest/environ"
	"github.com/berth/berth/internal/guest/proc"
	"github.com/berth/berth/internal/guest/shell"
	"github.com/berth/berth/internal/wire"
)

// getProcessTable returns the only table that this process may have.
var getProcessTable = sync.OnceValue(proc.NewTable)

func TestSizeQueryGetsTheSizeOfTheJobsTerminal(t *testing.T) {
	stdio, err := proc.OpenTerminal(wire.TerminalSize{Rows: 50, Cols: 200})
	if err != nil {
		t.Fatal(err)
	}
	defer stdio.Close()
	const script = `stty raw -echo; query() { printf '\033[18t'; dd bs=1 count=11 2>/dev/null; }; query; stty rows 40 cols 100; query`
	child, err := getProcessTable().StartOn(stdio, proc.Spec{Path: "/bin/sh", Args: []string{"sh", "-c", script}, Env: os.Environ()})
	if err != nil {
		t.Fatal(err)
	}
	started := &run{
		process: &shell.Launched{Child: child}, stdio: stdio, terminating: t.Context(),
		newMasker: func(log io.Writer) *maskingWriter { return newMaskingWriter(log, &environ.Store{}, nil) },
	}
	j := &job{gate: proc.NewGate(), log: log{isInMemory: true}}
	started.logUntilExit(j)
	const expected = "\x1b[8;50;200t\x1b[8;40;100t"
	if actual := strings.ReplaceAll(string(j.log.tail), "\x1b[18t", ""); actual != expected {
		t.Errorf("got the replies %q, expected %q", actual, expected)
	}
}
