package managed

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/berth/berth/internal/shellword"
	"github.com/berth/berth/internal/subprocess"
)

// An exec call takes its whole input at the start, and returns text at the end. So a stream is a background process with a directory,
// and many exec calls. Input goes through the FIFO `in`. Output is cut into numbered chunks, at most 32 of which wait for the host.
const (
	// startScript runs the script $2. A line on `close` ends its input. The last loop returns a waiting read every 5 seconds,
	// and ends the stream if the host has not read for 30 seconds.
	startScript = `mkdir -m 700 "$1" && cd "$1" && mkfifo in wake close || exit
exec </dev/null >/dev/null 2>&1 3<>wake 4<>close
read -r line <&4 >in &
{ (cd / && exec sh -c "$2") 2>stderr 3>&- 4>&-; echo $? >status; exec cat >/dev/null; } <in | {
	index=0
	while dd bs=65536 count=1 of=next && [ -s next ]; do
		mv next $index; index=$((index + 1)); echo chunk >&3
		while [ -e $((index - 32)) ]; do sleep 0.05; done
	done
	touch end; echo end >&3
} &
{
	idle_count=0
	while [ $idle_count -lt 6 ] && [ -d "$1" ]; do
		sleep 5; echo tick >&3; idle_count=$((idle_count + 1))
		if rm alive; then idle_count=0; fi
	done
	echo >&4; rm -rf "$1"
} &`
	// readScript deletes the chunks from $2 to before $3, waits for chunk $3, and prints all that there are.
	readScript = `cd "$1" && : >alive || exit
index=$2; while [ $index -lt $3 ]; do names="$names $index"; index=$((index + 1)); done
rm -f $names; names= status=
while [ ! -e $index ] && [ ! -e end ] && read -r event && [ "$event" != tick ]; do :; done <>wake
[ ! -e end ] || read -r status <status || exit
while [ -e $index ]; do names="$names $index"; index=$((index + 1)); done
echo berth-chunks; cat $names </dev/null | base64; echo "berth-next-index=$index status=$status"
[ -z "$status" ] || tail -c 2000 stderr`
	writeScript      = `cd "$1" && base64 -d 1<>in`
	closeInputScript = `cd "$1" && echo 1<>close`
	removeScript     = `cd "$1" && echo 1<>close && echo tick 1<>wake; rm -rf "$1"`

	inputChunkBytes = 64 << 10
	inputChunkCount = 16
	removeTimeout   = 5 * time.Second
)

// shell implements remote.Shell.
type shell struct {
	client    client
	sandboxID string
}

// stream is one running script.
type stream struct {
	shell
	dir string
}

func (s stream) call(ctx context.Context, script, input string, args ...string) (string, error) {
	words := []string{"set", "--", s.dir}
	for _, arg := range args {
		words = append(words, shellword.Quote(arg))
	}
	return s.client.runScript(ctx, s.sandboxID, strings.Join(words, " ")+"\n"+script, input)
}

// Run implements remote.Shell.
func (s shell) Run(ctx context.Context, script string, stdin io.Reader, stdout io.Writer) error {
	running := stream{s, "/dev/shm/.berth-stream-" + rand.Text()} // in memory, so a full disk does not lock the user out
	if _, err := running.call(ctx, startScript, "", script); err != nil {
		return err
	}
	defer func() {
		removeCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), removeTimeout)
		defer cancel()
		_, _ = running.call(removeCtx, removeScript, "") // or the stream expires
	}()
	streamCtx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		if err := running.sendInput(streamCtx, stdin); err != nil {
			cancel(err)
		}
	}()
	if stdout == nil {
		stdout = io.Discard
	}
	err := running.receiveOutput(streamCtx, stdout)
	if err != nil && streamCtx.Err() != nil {
		return context.Cause(streamCtx)
	}
	return err
}

// sendInput sends, in each call, all that stdin has supplied during the previous one.
func (s stream) sendInput(ctx context.Context, stdin io.Reader) error {
	chunks := make(chan []byte, inputChunkCount)
	var readErr error
	go func() {
		defer close(chunks)
		for stdin != nil && readErr == nil && ctx.Err() == nil {
			chunk := make([]byte, inputChunkBytes)
			var size int
			size, readErr = stdin.Read(chunk)
			select {
			case chunks <- chunk[:size]:
			case <-ctx.Done():
			}
		}
	}()
	for batch := range chunks {
		for range len(chunks) {
			batch = append(batch, <-chunks...)
		}
		if len(batch) == 0 {
			continue
		}
		if _, err := s.call(ctx, writeScript, base64.StdEncoding.EncodeToString(batch)); err != nil {
			return err
		}
	}
	if readErr != nil && !errors.Is(readErr, io.EOF) {
		return readErr
	}
	_, err := s.call(ctx, closeInputScript, "")
	return err
}

// receiveOutput copies the script's output until the script ends.
func (s stream) receiveOutput(ctx context.Context, stdout io.Writer) error {
	trailerPattern := regexp.MustCompile(`(?s)^=(\d+) status=(\d*)\s*(.*)`)
	previousIndex := "0"
	for index := "0"; ; {
		output, err := s.call(ctx, readScript, "", previousIndex, index)
		if err != nil {
			return err
		}
		_, output, _ = strings.Cut(output, "berth-chunks")
		encoded, trailer, _ := strings.Cut(output, "berth-next-index")
		fields := trailerPattern.FindStringSubmatch(trailer)
		data, err := base64.StdEncoding.DecodeString(encoded)
		if err != nil || fields == nil {
			return errors.New("the Modal gateway truncated or changed a script's output")
		}
		if len(data) > 0 {
			if _, err := stdout.Write(data); err != nil {
				return err
			}
		}
		previousIndex = index
		index = fields[1]
		switch exitCode, err := strconv.Atoi(fields[2]); {
		case err != nil: // it is still running
		case exitCode == 0:
			return nil
		default:
			return &subprocess.ExitError{Program: "modal", ExitCode: exitCode, Message: strings.Join(strings.Fields(fields[3]), " ")}
		}
	}
}

// pipe is the host's end of a script's input and output.
type pipe struct {
	io.Reader
	io.Writer
	stop func()
}

func (p pipe) Close() error {
	p.stop()
	return nil
}

// Pipe implements remote.Shell.
func (s shell) Pipe(script string) (io.ReadWriteCloser, error) {
	inputReader, inputWriter := io.Pipe()
	outputReader, outputWriter := io.Pipe()
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		err := s.Run(ctx, script, inputReader, outputWriter)
		if err != nil {
			err = fmt.Errorf("the stream to the sandbox ended: %w", err)
		}
		outputWriter.CloseWithError(err)
		_ = inputReader.CloseWithError(err)
	}()
	return pipe{outputReader, inputWriter, func() {
		cancel()
		_ = outputReader.Close()
		<-done
	}}, nil
}
