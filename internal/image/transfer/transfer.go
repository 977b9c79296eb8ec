// Package transfer moves images between the store, registries and archives. It is linked only into berth-images.
//
// Layers download in parallel and are unpacked in order, since an implicit parent directory or a hard link may refer to a lower
// layer. An uncompressed archive is unpacked from its stored copy, so that its digest is computed ahead of the unpacking. A layer
// without an original archive gets one when it is first pushed or saved.
package transfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"github.com/berth/berth/internal/image"
	"github.com/berth/berth/internal/snapshot/layer"
	"github.com/berth/berth/internal/wire"
)

// The limits that docs/limits.md states.
const (
	// maxLayerCount is Docker's.
	maxLayerCount = 127
	// maxDocumentBytes applies to a manifest, an index and a configuration file.
	maxDocumentBytes = 8 << 20
)

// parallelLayerCount is how many layers are downloaded, compressed or uploaded at once.
const parallelLayerCount = 4

// transfer is one Request in progress.
type transfer struct {
	store *image.Store
	// session keeps layers in the store until a record does.
	session *layer.Session
	// scratchDir is deleted after the session.
	scratchDir string
	progress   *progressMeter
}

// Run performs request, and passes each Event to emit, which must be safe for concurrent use. The last has the result or the error.
func Run(ctx context.Context, request image.Request, input *os.File, output io.Writer, emit func(image.Event)) {
	programs := image.Programs{Layers: func(context.Context) (string, error) { return request.LayersProgram, nil }}
	t := &transfer{store: image.Open(request.SandboxRoot, programs), progress: &progressMeter{emit: emit}}
	result, err := t.runRequest(ctx, request, input, output)
	if err != nil {
		emit(image.Event{Error: describeError(request, err)})
		return
	}
	emit(image.Event{Result: &result})
}

func (t *transfer) runRequest(ctx context.Context, request image.Request, input *os.File, output io.Writer) (_ image.Image, err error) {
	if t.session, err = t.store.Layers.NewSession(); err != nil {
		return image.Image{}, err
	}
	defer t.session.Close()
	if t.scratchDir, err = t.session.CreateScratchDir(); err != nil {
		return image.Image{}, err
	}
	switch request.Operation {
	case image.OperationPull:
		return t.pullImage(ctx, request.Source)
	case image.OperationImport:
		return t.importImage(ctx, input, request.Target)
	case image.OperationRemap:
		return t.remapImage(ctx, request.Source)
	case image.OperationPush:
		return t.pushImage(ctx, request.Source, request.Target)
	case image.OperationSave:
		return t.saveImage(ctx, request.Source, output)
	case image.OperationCompose:
		return t.composeImage(ctx, *request.Composition, input, request.Target)
	}
	return image.Image{}, wire.Errorf(wire.Unsupported, "berth-images is from another version of Berth")
}

// describeError returns err as one line that names the operation, with its code.
func describeError(request image.Request, err error) *wire.Error {
	action := map[image.Operation]string{
		image.OperationPull:    "pull " + request.Source,
		image.OperationImport:  "import " + request.Target,
		image.OperationRemap:   "unpack " + request.Source + " for the current id mapping",
		image.OperationPush:    "push " + request.Target,
		image.OperationSave:    "save " + request.Source,
		image.OperationCompose: "export " + request.Target,
	}[request.Operation]
	message := strings.Join(strings.Fields(err.Error()), " ")
	// The error may have come as text from the applier or from berth-layers.
	isFull := strings.Contains(message, syscall.ENOSPC.Error()) || strings.Contains(message, syscall.EDQUOT.Error())
	code := wire.Failed
	errors.As(err, &code)
	if startErr, isMatch := errors.AsType[*fs.PathError](err); isMatch && startErr.Op == "fork/exec" && isNamespaceRefusal(startErr) {
		code = wire.Unsupported
		message = "this host or container does not allow the user namespace that layers need; `berth doctor` says how to allow it"
	} else if isFull && !errors.Is(err, errOutput) {
		message = fmt.Sprintf("no space left on the disk of %s; `berth image prune` and `berth prune` free some", request.SandboxRoot)
	}
	return &wire.Error{Code: code, Message: fmt.Sprintf("cannot %s: %.1000s", action, message)}
}

// isNamespaceRefusal reports whether err, from starting a process, is from a policy or from the limit on user namespaces.
func isNamespaceRefusal(err error) bool {
	return errors.Is(err, syscall.EPERM) || errors.Is(err, syscall.ENOSPC)
}
