package patch

import (
	"hash/maphash"
	"slices"
	"strings"
)

const (
	// An index costs about as much as scansBeforeIndex passes over the lines.
	scansBeforeIndex = 8
	// maxIndexed bounds an index's memory.
	maxIndexed = 4 << 20
)

// lineIndex keeps a patch of many hunks from reading the whole file for each.
type lineIndex struct {
	scans int
	seed  maphash.Seed
	// entries are sorted. Each is the hash of a line's key, above its number.
	entries []uint64
}

func (x *lineIndex) hashKey(key string) uint64 { return maphash.String(x.seed, key) >> 33 << 32 }

func (x *lineIndex) lookUp(key string) []uint64 {
	hash := x.hashKey(key)
	from, _ := slices.BinarySearch(x.entries, hash)
	end, _ := slices.BinarySearch(x.entries, hash+1<<32)
	return x.entries[from:end]
}

// findIndexed is findLines by way of the rarest of the keys. It is not ok where a pass would be as quick.
func (d *document) findIndexed(keys []string, tier int) (found []int, ok bool) {
	x := &d.indexes[tier]
	key := tolerances[tier]
	count := d.countLines()
	if x.scans++; x.scans <= scansBeforeIndex || count > maxIndexed {
		return nil, false
	}
	if x.entries == nil {
		x.seed = maphash.MakeSeed()
		x.entries = make([]uint64, count)
		for i := range count {
			x.entries[i] = x.hashKey(key(d.getLine(i))) | uint64(i)
		}
		slices.Sort(x.entries)
	}
	rarest := 0
	candidates := x.lookUp(keys[0])
	for i, k := range keys {
		if others := x.lookUp(k); len(others) < len(candidates) {
			rarest = i
			candidates = others
		}
	}
	if len(candidates)*len(keys) > count {
		return nil, false
	}
	for _, entry := range candidates {
		at := int(entry&(1<<32-1)) - rarest
		fits := at >= 0 && at+len(keys) <= count
		for i := 0; fits && i < len(keys); i++ {
			fits = key(d.getLine(at+i)) == keys[i]
		}
		if fits && !d.cutsLines(at, len(keys)) {
			found = append(found, at)
		}
	}
	return found, true
}

// findLinesContaining lists the lines that have part in them.
func (d *document) findLinesContaining(part string) (found []int) {
	for line := 0; line < d.countLines(); line++ {
		i := strings.Index(d.view[d.starts[line]:], part)
		if i < 0 {
			break
		}
		after, _ := slices.BinarySearch(d.starts, d.starts[line]+i+1)
		line = after - 1
		found = append(found, line)
	}
	return found
}
