package tree

import (
	"bytes"
	"os"
	"path/filepath"
	"reflect"
	"testing"
)

func encodeIndex(t *testing.T, root *node) []byte {
	t.Helper()
	var encoded bytes.Buffer
	if err := writeIndex(&encoded, "identity", root); err != nil {
		t.Fatal(err)
	}
	return encoded.Bytes()
}

func TestIndexDecodesOnlyWhenComplete(t *testing.T) {
	child := &node{name: "caf\xe9", inode: 1<<64 - 1, ctime: -1, size: 1 << 40, mode: 0o100644, isUncertain: true, children: []*node{}}
	root := &node{name: ".", inode: 2, ctime: 3, mode: 0o40755, isOpaque: true, children: []*node{child}}
	encoded := encodeIndex(t, root)
	if decoded := decodeIndex("identity", encoded); !reflect.DeepEqual(decoded, root) {
		t.Errorf("the index decodes to %+v, expected %+v", decoded, root)
	}
	for length := range encoded {
		if decodeIndex("identity", encoded[:length]) != nil {
			t.Errorf("the first %d of %d bytes decode as an index", length, len(encoded))
		}
	}
}

func TestScanListsEveryDirectoryThatMayHaveChanged(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "unindexed"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	rootFD, err := openRoot(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer closeFD(rootFD)
	stat, err := statAt(rootFD, ".")
	if err != nil {
		t.Fatal(err)
	}
	current := getSignature(&stat)
	earlier := current
	earlier.ctime--
	for _, test := range []struct {
		name                            string
		saved                           node
		hasReliableDirTimes, shouldList bool
	}{
		{"unchanged", node{signature: current}, true, false},
		{"changed", node{signature: earlier}, true, true},
		{"changed in the tick of the last save", node{signature: current, isUncertain: true}, true, true},
		{"on another file system", node{signature: current}, false, true},
	} {
		root, err := (&scanner{hasReliableDirTimes: test.hasReliableDirTimes}).scanTree(rootFD, &test.saved)
		if err != nil {
			t.Fatal(err)
		}
		if isListed := root.findChild("unindexed") != nil; isListed != test.shouldList {
			t.Errorf("%s: the directory is listed: %t, expected %t", test.name, isListed, test.shouldList)
		}
	}
}

// Recent kernels give a write that follows a stat a new ctime, so the tick is set here and not raced.
func TestFileChangedInTheTickOfASaveIsCompared(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "file"), []byte("content"), 0o600); err != nil {
		t.Fatal(err)
	}
	rootFD, err := openRoot(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer closeFD(rootFD)
	stat, err := statAt(rootFD, "file")
	if err != nil {
		t.Fatal(err)
	}
	for startTime, expected := range map[int64]status{stat.Ctim.Nano(): statusUncertain, stat.Ctim.Nano() + 1: statusUnchanged} {
		s := &scanner{startTime: startTime}
		root, err := s.scanTree(rootFD, nil)
		if err != nil {
			t.Fatal(err)
		}
		s.compareTree(root, decodeIndex("identity", encodeIndex(t, root)))
		if actual := root.findChild("file").status; actual != expected {
			t.Errorf("a save %d ns after the ctime gives status %d, expected %d", startTime-stat.Ctim.Nano(), actual, expected)
		}
	}
}
