package main

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"sync"
	"syscall"

	sdk "github.com/modal-labs/modal-client/go"
)

// maxWrite bounds one write to a script's input, which is one request.
const maxWrite = 1 << 20

// executeScript runs a script in a sandbox with this process's stdio, and returns its exit code.
func executeScript(ctx context.Context, client *sdk.Client, app, name, script string) (int, error) {
	sandbox, err := findSandbox(ctx, client, app, name)
	if err != nil {
		return 0, err
	}
	if sandbox == nil {
		return 0, errors.New("the sandbox is not running")
	}
	process, err := sandbox.Exec(ctx, []string{"sh", "-c", script}, nil)
	if err != nil {
		return 0, err
	}
	// When Berth goes away, the script must still be told that its input has ended.
	signal.Ignore(syscall.SIGPIPE)
	stdinResult := make(chan error, 1)
	go func() { stdinResult <- forwardStdin(process.Stdin, os.Stdin) }()
	var stderr sync.WaitGroup
	stderr.Go(func() { _, _ = io.Copy(os.Stderr, process.Stderr) })
	if _, err := io.Copy(os.Stdout, process.Stdout); errors.Is(err, syscall.EPIPE) {
		return 0, errors.Join(err, <-stdinResult)
	} else if err != nil {
		return 0, err
	}
	stderr.Wait()
	return process.Wait(ctx, nil)
}

// forwardStdin sends in one write all that came during the last, since each costs a round trip.
func forwardStdin(to io.WriteCloser, from io.Reader) error {
	chunks := make(chan []byte, 16)
	go func() {
		defer close(chunks)
		for buf := make([]byte, maxWrite/cap(chunks)); ; {
			n, err := from.Read(buf)
			if n > 0 {
				chunks <- append([]byte(nil), buf[:n]...)
			}
			if err != nil {
				return
			}
		}
	}()
	for data := range chunks {
		for range min(len(chunks), cap(chunks)-1) {
			data = append(data, <-chunks...)
		}
		if _, err := to.Write(data); err != nil {
			return errors.Join(err, to.Close())
		}
	}
	return to.Close()
}
