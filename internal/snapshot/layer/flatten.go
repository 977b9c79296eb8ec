package layer

import (
	"context"
	"fmt"
	"slices"
)

// MaxChainLength is the most layers in a chain that Save or Flatten returns. It keeps lookups fast, and is far below the
// kernel's 500. Before Linux 6.8, the descriptor numbers of a mount's layers must fit in 255 bytes, which allows about 60.
const MaxChainLength = 32

// maxCopiedBytes is the size up to which merged layers are copied. Larger ones are hard-linked, which costs no space, but
// raises the link count that a sandbox sees for as long as the original layers exist.
const maxCopiedBytes = 4 << 20

// Flatten returns a pinned chain of at most MaxChainLength layers that has the tree of chain. If chain is longer, it merges
// the small layers at the top. Callers that flatten the same chain share the result.
func (s *Session) Flatten(ctx context.Context, chain Chain) (Chain, error) {
	if err := s.Pin(ctx, chain...); err != nil {
		return nil, err
	}
	if len(chain) <= MaxChainLength {
		return chain, nil
	}
	entryCounts := make([]int64, len(chain))
	for index, id := range chain {
		usage, err := s.store.readUsage(id)
		if err != nil {
			return nil, err
		}
		entryCounts[index] = usage.EntryCount
	}
	return s.Merge(ctx, chain, findMergeStart(entryCounts))
}

// findMergeStart returns the index of the lowest layer to merge, given each layer's number of entries. It merges enough to reach
// MaxChainLength, and then each next layer that is at most twice the size of those above it. So the sizes in a chain fall
// geometrically, and an entry is merged a logarithmic number of times.
func findMergeStart(entryCounts []int64) int {
	const negligibleEntryCount = 64
	start := len(entryCounts)
	var mergedCount int64
	for start >= MaxChainLength || start > 0 && entryCounts[start-1] <= 2*mergedCount+negligibleEntryCount {
		start--
		mergedCount += entryCounts[start]
	}
	return start
}

// Merge returns a chain with the tree of chain, in which one pinned layer replaces those from the index start.
func (s *Session) Merge(ctx context.Context, chain Chain, start int) (Chain, error) {
	if err := s.Pin(ctx, chain...); err != nil {
		return nil, err
	}
	if start >= len(chain)-1 {
		return chain, nil
	}
	id := s.store.DeriveID("merge", fmt.Sprint(chain[:start], chain[start:]))
	err := s.Create(ctx, id, func(draft Draft) error {
		request := MergeRequest{
			LowerDirs: s.store.ListPaths(chain[:start]), LayerDirs: s.store.ListPaths(chain[start:]), TargetDir: draft.TreeDir,
			UsesHardLinks: s.store.Size(chain[start:]) > maxCopiedBytes,
		}
		return s.store.Run(ctx, Call{Operation: OperationMerge, Request: request})
	})
	if err != nil {
		return nil, fmt.Errorf("merge %d layers: %w", len(chain)-start, err)
	}
	return slices.Concat(chain[:start], Chain{id}), nil
}
