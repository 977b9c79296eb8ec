package tree

import (
	"errors"
	"os"
	"syscall"

	"github.com/berth/berth/internal/snapshot/layer"
)

// NewHandlers returns the operations that package layer runs, by name.
func NewHandlers() map[string]layer.Handler {
	return map[string]layer.Handler{
		layer.OperationRemove:   newHandlerWithoutResult(removeTrees),
		layer.OperationMeasure:  layer.NewHandler(measureTrees),
		layer.OperationSave:     layer.NewHandler(saveTree),
		layer.OperationCopyRoot: newHandlerWithoutResult(copyRoot),
		layer.OperationPack:     newHandlerWithoutResult(packLayers),

		layer.OperationResetOwners: newHandlerWithoutResult(resetOwners),
		layer.OperationMaterialize: newHandlerWithoutResult(materializeLayers),
		layer.OperationMerge: newHandlerWithoutResult(func(request layer.MergeRequest) error {
			return mergeLayers(request, layerFormat)
		}),
		layer.OperationRename: newHandlerWithoutResult(func(request layer.RenameRequest) error {
			return syscall.Rename(request.OldPath, request.NewPath)
		}),
	}
}

func newHandlerWithoutResult[Request any](operation func(Request) error) layer.Handler {
	return layer.NewHandler(func(request Request) (any, error) { return nil, operation(request) })
}

// removeTrees continues after a failure.
func removeTrees(paths []string) (err error) {
	for _, path := range paths {
		err = errors.Join(err, os.RemoveAll(path))
	}
	return err
}
