package image

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"time"

	"github.com/berth/berth/internal/idmap"
	"github.com/berth/berth/internal/wire"
)

// cancelTimeout is how long berth-images has to clean up after a cancellation, before it is killed.
const cancelTimeout = 5 * time.Second

// streams are the archive and progress streams of a transfer. Each may be nil.
type streams struct {
	input            io.Reader
	output, progress io.Writer
}

// Ensure returns the image that name or ID selects, and pulls it if the store lacks it. progress may be nil, here and in every method.
// An image that was unpacked under another id mapping is unpacked again from its stored archives.
func (s *Store) Ensure(ctx context.Context, name string, progress io.Writer) (Image, error) {
	record, err := s.GetRecord(name)
	switch {
	case errors.Is(err, wire.NotFound) && !IsIDPrefix(name):
		return s.Pull(ctx, name, progress)
	case err == nil && record.ConfigFile != nil && record.MappingKey != idmap.DetectMapping().Key():
		return s.runTransfer(ctx, Request{Operation: OperationRemap, Source: name}, streams{progress: progress})
	}
	return record.Image, err
}

// Pull stores the image that a registry has for reference, and replaces an older one of that name.
func (s *Store) Pull(ctx context.Context, reference string, progress io.Writer) (Image, error) {
	if _, err := ParseReference(reference); err != nil {
		return Image{}, err
	}
	return s.runTransfer(ctx, Request{Operation: OperationPull, Source: reference}, streams{progress: progress})
}

// Import stores archive under name. It is a root file system tar, an OCI layout or the output of `docker save`, and may be compressed.
func (s *Store) Import(ctx context.Context, archive io.Reader, name string, progress io.Writer) (Image, error) {
	if err := ValidateTag(name); err != nil {
		return Image{}, err
	}
	return s.runTransfer(ctx, Request{Operation: OperationImport, Target: name}, streams{input: archive, progress: progress})
}

// Push uploads the image name as reference. The result has the name and the digest that the image has in the registry.
func (s *Store) Push(ctx context.Context, name, reference string, progress io.Writer) (Image, error) {
	if _, err := s.Get(name); err != nil {
		return Image{}, err
	}
	if err := ValidateTag(reference); err != nil {
		return Image{}, err
	}
	return s.runTransfer(ctx, Request{Operation: OperationPush, Source: name, Target: reference}, streams{progress: progress})
}

// Save writes the image name as an archive that is both an OCI layout and the input of `docker load`.
func (s *Store) Save(ctx context.Context, name string, archive, progress io.Writer) (Image, error) {
	if _, err := s.Get(name); err != nil {
		return Image{}, err
	}
	return s.runTransfer(ctx, Request{Operation: OperationSave, Source: name}, streams{output: archive, progress: progress})
}

// Compose stores an image that is made of a sandbox's trees. rootArchive is nil unless composition has an EngineImage.
func (s *Store) Compose(
	ctx context.Context, composition Composition, rootArchive io.Reader, name string, progress io.Writer,
) (Image, error) {
	if err := ValidateTag(name); err != nil {
		return Image{}, err
	}
	request := Request{Operation: OperationCompose, Target: name, Composition: &composition}
	return s.runTransfer(ctx, request, streams{input: rootArchive, progress: progress})
}

// runTransfer runs berth-images.
func (s *Store) runTransfer(ctx context.Context, request Request, streams streams) (Image, error) {
	if runtime.GOOS != "linux" {
		return Image{}, wire.Errorf(wire.Unsupported, "Berth's image store needs Linux; on %s, use the images of Docker or Podman", runtime.GOOS)
	}
	program, err := s.programs.Images(ctx)
	if err != nil {
		return Image{}, err
	}
	request.SandboxRoot = s.sandboxRoot
	if request.LayersProgram, err = s.programs.Layers(ctx); err != nil {
		return Image{}, err
	}
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program, "transfer")
	cmd.Stdin = streams.input
	cmd.Stdout = streams.output
	cmd.Stderr = &stderr
	requests, events, err := startWithPipes(cmd)
	if err != nil {
		return Image{}, fmt.Errorf("start %s: %w", program, err)
	}
	defer func() { _ = requests.Close() }()
	defer func() { _ = events.Close() }()
	_ = json.NewEncoder(requests).Encode(request) // this fails only if the program has exited, which Wait reports
	final := readEvents(events, newProgressPrinter(streams.progress))
	err = cmd.Wait()
	switch {
	case ctx.Err() != nil && final.Result == nil:
		return Image{}, context.Cause(ctx)
	case final.Error != nil:
		return Image{}, final.Error
	case final.Result == nil || err != nil && streams.output != nil:
		firstLine, _, _ := strings.Cut(stderr.String(), "\n")
		return Image{}, fmt.Errorf("berth-images %s: %w", request.Operation, errors.Join(err, errors.New(firstLine)))
	}
	return *final.Result, nil
}

// startWithPipes starts cmd, and returns the other ends of its RequestFD and EventFD.
func startWithPipes(cmd *exec.Cmd) (requests, events *os.File, err error) {
	childRequests, requests, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = childRequests.Close() }()
	events, childEvents, err := os.Pipe()
	if err != nil {
		return nil, nil, errors.Join(err, requests.Close())
	}
	defer func() { _ = childEvents.Close() }()
	cmd.ExtraFiles = []*os.File{childRequests, childEvents}
	cmd.Cancel = requests.Close
	cmd.WaitDelay = cancelTimeout
	if err := cmd.Start(); err != nil {
		return nil, nil, errors.Join(err, requests.Close(), events.Close())
	}
	return requests, events, nil
}

// readEvents prints progress, and returns the final event. That is empty if the program was killed.
func readEvents(events io.Reader, printer *progressPrinter) Event {
	defer printer.clearLine()
	decoder := json.NewDecoder(events)
	for {
		var event Event
		if err := decoder.Decode(&event); err != nil || event.Progress == "" {
			return event
		}
		printer.printEvent(event)
	}
}
