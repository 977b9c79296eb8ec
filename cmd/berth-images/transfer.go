package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/berth/berth/internal/image"
	"github.com/berth/berth/internal/image/transfer"
	"github.com/berth/berth/internal/snapshot/layer"
)

// exitTimeout is how long a cancelled transfer may take. A read of the standard input cannot be interrupted.
const exitTimeout = 2 * time.Second

func init() {
	subcommands["transfer"] = runTransfer
	subcommands[transfer.ApplySubcommand] = runApplier
}

// addSpareProcessors keeps a processor of the Go scheduler idle while two goroutines make system calls. Without one,
// the runtime polls every 20 microseconds and passes the processor of each slow call to another thread.
func addSpareProcessors() { runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0), 4)) }

func runApplier() error {
	addSpareProcessors()
	return layer.Serve(layer.NewHandler(transfer.ApplyLayer))
}

// runTransfer performs the image.Request on image.RequestFD.
func runTransfer() error {
	addSpareProcessors()
	syscall.CloseOnExec(image.RequestFD)
	syscall.CloseOnExec(image.EventFD)
	requests := os.NewFile(image.RequestFD, "requests")
	var request image.Request
	if err := json.NewDecoder(requests).Decode(&request); err != nil {
		return fmt.Errorf("read the request: %w", err)
	}
	// The caller decides what Ctrl-C cancels. A closed output must be reported as an error.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt, syscall.SIGPIPE)
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		_, _ = io.Copy(io.Discard, requests) // until the caller cancels or dies
		cancel()
		time.AfterFunc(exitTimeout, func() { os.Exit(1) })
	}()
	var mu sync.Mutex
	events := json.NewEncoder(os.NewFile(image.EventFD, "events"))
	transfer.Run(ctx, request, os.Stdin, os.Stdout, func(event image.Event) {
		mu.Lock()
		defer mu.Unlock()
		_ = events.Encode(event) // this fails only if the caller has died
	})
	return nil
}
