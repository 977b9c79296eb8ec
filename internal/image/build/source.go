package build

import (
	"context"
	"io"
	"time"

	"github.com/berth/berth/internal/image/build/plan"
	"github.com/berth/berth/internal/snapshot/layer"
)

// source is the files that a plan.Selection matches.
type source struct {
	// digest identifies the files' content. writeTo updates it, since a file of the context may have changed meanwhile.
	digest string
	// pack is filetree.FileList.Pack, for the context or for a stage.
	pack func(ctx context.Context, output io.Writer) (digest string, err error)
}

// writeTo writes the files as tar entries. A nil source has none.
func (s *source) writeTo(ctx context.Context, output io.Writer) (err error) {
	if s != nil {
		s.digest, err = s.pack(ctx, output)
	}
	return err
}

func (s *source) getDigest() string {
	if s == nil {
		return ""
	}
	return s.digest
}

// openSource returns nil for a selection without paths. It reads the files' content only if their digest is not cached.
func (b *builder) openSource(ctx context.Context, selection plan.Selection) (*source, error) {
	if len(selection.Paths) == 0 {
		return nil, nil
	}
	if selection.Stage != plan.NoStage {
		chain := b.stageChains[selection.Stage]
		selection.Stage = 0 // the chain identifies it
		files := &source{pack: func(ctx context.Context, output io.Writer) (digest string, err error) {
			request := plan.ReadRequest{LayerDirs: b.layers.ListPaths(chain), Selection: selection, WritesArchive: output != nil}
			err = b.runOperation(ctx, layer.Call{Operation: plan.OperationRead, Request: request, Result: &digest, Stdout: output})
			return digest, err
		}}
		return files, b.computeDigest(ctx, files, b.cache.computeKey(chain, selection), "immutable")
	}
	startTime := time.Now()
	list, err := b.context.tree.Select(selection)
	if err != nil {
		return nil, err
	}
	files := &source{pack: list.Pack}
	fingerprint, lastChange := list.ComputeFingerprint()
	if b.context.dir == "" || startTime.Sub(lastChange) < estimateClockTick(lastChange) {
		return files, files.writeTo(ctx, nil)
	}
	return files, b.computeDigest(ctx, files, b.cache.computeKey(b.context.dir, selection), fingerprint)
}

// estimateClockTick returns for how long after ctime a write may leave a file's times as they are.
func estimateClockTick(ctime time.Time) time.Duration {
	if ctime.Nanosecond() == 0 { // the file system stores whole seconds, or two
		return 2 * time.Second
	}
	return 20 * time.Millisecond
}

// computeDigest sets files.digest, from the cache if that has it under key with the same fingerprint.
func (b *builder) computeDigest(ctx context.Context, files *source, key, fingerprint string) error {
	if files.digest = b.cache.loadDigest(key, fingerprint); files.digest != "" {
		return nil
	}
	if err := files.writeTo(ctx, nil); err != nil {
		return err
	}
	b.cache.storeDigest(key, fingerprint, files.digest)
	return nil
}
