package conformance

import (
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
)

func TestStdinIsNotReadAfterExecReturns(t *testing.T) {
	sandbox := testbed.On(t, "local").Open("")
	openPipe := func(t *testing.T) (*os.File, *os.File) {
		reader, writer, err := os.Pipe()
		testbed.Must(t, err)
		return reader, writer
	}
	for name, open := range map[string]func(*testing.T) (io.ReadCloser, io.WriteCloser){
		"pipe":       func(t *testing.T) (io.ReadCloser, io.WriteCloser) { return openPipe(t) },
		"connection": func(*testing.T) (io.ReadCloser, io.WriteCloser) { return net.Pipe() },
		"blocking file": func(t *testing.T) (io.ReadCloser, io.WriteCloser) {
			reader, writer := openPipe(t)
			reader.Fd() // sets blocking mode, as os.Stdin has
			return reader, writer
		},
	} {
		t.Run(name, func(t *testing.T) {
			reader, writer := open(t)
			defer func() { _ = reader.Close() }()
			defer func() { _ = writer.Close() }()
			for _, line := range []string{"first\n", "second\n", "third\n"} {
				go func() { _, _ = io.WriteString(writer, line) }()
				res, err := sandbox.Exec(t.Context(), berth.Command{Text: "head -n 1", Stdin: reader, Timeout: 20 * time.Second})
				testbed.Must(t, err)
				if res.Stdout.Text != line {
					t.Fatalf("got %q, expected %q", res.Stdout.Text, line)
				}
			}
		})
	}
}

func TestPTYJobGetsRepliesToTerminalQueries(t *testing.T) {
	testbed.EachIf(t, hasBash, func(t *testing.T, fixture *testbed.Fixture) {
		jobs := jobFixture{t, fixture.Open("")}
		id := jobs.startJob(berth.JobSpec{PTY: true, Timeout: 20 * time.Second, Text: `stty -echo -icanon
			query() { printf "$1"; IFS= read -r -d "$2" reply; replies="$replies ${reply#??}"; }
			query 'ab\033[6n' R; query '\033[999;999H\033[6n' R; query '\033[c' c; query '\033]11;?\a' $'\a'; echo "$replies"`})
		testbed.Contains(t, jobs.waitForJob(id).Text, " 1;3 30;120 ?1;2 11;rgb:0000/0000/0000\r\n")
	})
}

func TestPTYJobReceivesALongLineWhole(t *testing.T) {
	testbed.Each(t, func(t *testing.T, fixture *testbed.Fixture) {
		jobs := jobFixture{t, fixture.Open("")}
		input := []byte("short\n" + strings.Repeat("x", 20_000) + "\n")
		id := jobs.startJob(berth.JobSpec{PTY: true, Stdin: input, Text: `wc -c >count`})
		jobs.waitForJob(id)
		testbed.Equal(t, strings.TrimSpace(testbed.Sh(t, jobs.s, "cat count")), strconv.Itoa(len(input)))
	})
}
