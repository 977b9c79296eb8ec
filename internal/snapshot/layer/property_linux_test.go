package layer_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/berth/berth/internal/snapshot/layer"
)

var (
	seedCount = flag.Uint64("seeds", 2, "the number of seeds in TestRandomOperationsMatchTheLiveTree")
	forkCount = flag.Int("forks", 100, "the number of forks in TestChainOfForksStaysShort")
)

func TestRandomOperationsMatchTheLiveTree(t *testing.T) {
	t.Parallel()
	for seed := range *seedCount {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { runRandomOperations(newFixture(t), seed) })
	}
}

// runRandomOperations changes, saves, forks and merges a tree. Each chain must have what the live tree had when it was saved.
func runRandomOperations(f *fixture, seed uint64) {
	const stepCount = 20
	type snapshot struct {
		chain layer.Chain
		lines []string
	}
	var snapshots []snapshot
	random := rand.New(rand.NewPCG(seed, 0)) //nolint:gosec // the test is seeded
	live := f.newPlainTree()
	for range stepCount {
		lines := f.inspectLiveTree(live, inspectRequest{Seed: random.Uint64(), MutationCount: 1 + random.IntN(40)})
		chain := f.saveTree(live)
		requireSameLines(f.t, "the mounted chain", f.runScript(layer.SaveOptions{Base: chain}, ""), lines)
		snapshots = append(snapshots, snapshot{chain, lines})

		source := snapshots[len(snapshots)-1-random.IntN(min(len(snapshots), 3))]
		switch random.IntN(10) {
		case 0, 1:
			live = f.newUpperTree(source.chain)
		case 2:
			live = f.materializeChain(source.chain)
			requireSameLines(f.t, "the copy", f.runScript(live, ""), source.lines)
		case 3, 4:
			merged, err := f.session.Merge(f.t.Context(), source.chain, random.IntN(len(source.chain)))
			requireSuccess(f.t, err)
			f.requireTree(merged, source.lines)
		case 5:
			requireSameLines(f.t, "a save without changes", f.saveTree(live), chain)
		}
	}
	// Later operations have not changed the earlier layers.
	f.requireTree(snapshots[stepCount/2].chain, snapshots[stepCount/2].lines)
}

func TestChainOfForksStaysShort(t *testing.T) {
	t.Parallel()
	f := newFixtureIn(t, mountFilesystem(t, "tmpfs", ""))
	var baseFiles []string
	for index := range 3000 {
		baseFiles = append(baseFiles, "base/"+strconv.Itoa(index), "")
	}
	base := f.saveTree(f.newPlainTree(baseFiles...))
	chain := base
	for index := range *forkCount {
		fork := f.newUpperTree(chain)
		writeFiles(t, fork.LiveDir, "fork-"+strconv.Itoa(index), "", "last", strconv.Itoa(index))
		fork.IndexPath = ""
		if chain = f.saveTree(fork); len(chain) > layer.MaxChainLength {
			t.Fatalf("fork %d has %d layers", index, len(chain))
		}
	}
	requireEqual(t, chain[0], base[0]) // only small layers were merged
	script := fmt.Sprintf(`test "$(<last)" = %d; set -- fork-*; test $# = %d; test -e base/2999`, *forkCount-1, *forkCount)
	f.runScript(layer.SaveOptions{Base: chain}, script)
}

func TestFlattenLinksLargeLayers(t *testing.T) {
	f := newFixture(t)
	live := f.newPlainTree("large", string(make([]byte, 5<<20)))
	chain := f.saveTree(live)
	writeFiles(t, live.LiveDir, "small", "")
	top := f.saveTree(live)[1]
	flattened, err := f.session.Flatten(t.Context(), slices.Concat(chain, slices.Repeat(layer.Chain{top}, 600)))
	requireSuccess(t, err)
	requireEqual(t, len(flattened), 1)
	original, err := os.Stat(filepath.Join(f.Path(chain[0]), "large"))
	requireSuccess(t, err)
	linked, err := os.Stat(filepath.Join(f.Path(flattened[0]), "large"))
	requireSuccess(t, err)
	requireEqual(t, os.SameFile(original, linked), true)
}
