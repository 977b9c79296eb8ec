package tree

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// indexVersion starts an index. An index of another version is ignored.
const indexVersion = "2"

// signature changes when an entry does, except as node.isUncertain says.
type signature struct {
	inode uint64
	ctime int64
	size  int64
	mode  uint32
}

func getSignature(stat *unix.Stat_t) signature {
	return signature{inode: stat.Ino, ctime: stat.Ctim.Nano(), size: stat.Size, mode: stat.Mode}
}

// node is an entry of a live tree. An index is the nodes of the tree as it was saved.
type node struct {
	name string
	// signature is zero for an entry that vanished before it was saved.
	signature
	// isUncertain means that the entry may have changed since it was saved without a change to its signature.
	isUncertain bool
	isOpaque    bool
	// status is not in the index.
	status status
	// children are sorted by name.
	children []*node
	// saved is the entry in the old index, or nil. It is not in the new one.
	saved *node
}

func (n *node) isDir() bool { return n.mode&unix.S_IFMT == unix.S_IFDIR }

// findChild returns the child name of n, or nil. n may be nil.
func (n *node) findChild(name string) *node {
	if n == nil {
		return nil
	}
	compareName := func(child *node, name string) int { return strings.Compare(child.name, name) }
	if index, isFound := slices.BinarySearchFunc(n.children, name, compareName); isFound {
		return n.children[index]
	}
	return nil
}

// getDirIdentity returns a line that tells the directory fd from any other that has had its path.
func getDirIdentity(fd int) string {
	var stat unix.Statx_t
	_ = unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_INO|unix.STATX_BTIME, &stat) // what is unknown stays zero
	return fmt.Sprintln(indexVersion, stat.Ino, stat.Btime.Sec, stat.Btime.Nsec)
}

// The flags of an encoded node.
const (
	uncertainFlag = 1 << iota
	opaqueFlag
)

// The fields of an encoded node, each a varint. The node's name and its children follow them.
const (
	inodeField = iota
	ctimeField
	sizeField
	modeField
	flagsField
	nameLengthField
	childCountField
	fieldCount
)

// writeIndex writes the index of root, which is the directory with identity.
func writeIndex(output io.Writer, identity string, root *node) error {
	buffered := bufio.NewWriterSize(output, bufferSize)
	_, _ = buffered.WriteString(identity) // Flush returns the error
	writeNode(buffered, root)
	return buffered.Flush()
}

func writeNode(output *bufio.Writer, n *node) {
	n.children = slices.DeleteFunc(n.children, func(child *node) bool { return child.mode == 0 })
	fields := [fieldCount]int64{
		inodeField: int64(n.inode), //nolint:gosec // decodeNode converts it back
		ctimeField: n.ctime, sizeField: n.size, modeField: int64(n.mode),
		nameLengthField: int64(len(n.name)), childCountField: int64(len(n.children)),
	}
	if n.isUncertain {
		fields[flagsField] |= uncertainFlag
	}
	if n.isOpaque {
		fields[flagsField] |= opaqueFlag
	}
	record := output.AvailableBuffer()
	for _, field := range fields {
		record = binary.AppendVarint(record, field)
	}
	_, _ = output.Write(append(record, n.name...)) // Flush returns the error
	for _, child := range n.children {
		writeNode(output, child)
	}
}

// decodeIndex returns nil unless encoded is a complete index of the directory with identity.
func decodeIndex(identity string, encoded []byte) *node {
	encoded, hasIdentity := bytes.CutPrefix(encoded, []byte(identity))
	if !hasIdentity {
		return nil
	}
	root := new(node)
	if _, isValid := decodeNode(encoded, root); !isValid {
		return nil
	}
	return root
}

// decodeNode fills in n and its descendants from the start of encoded.
func decodeNode(encoded []byte, n *node) (rest []byte, isValid bool) {
	var fields [fieldCount]int64
	for i := range fields {
		var byteCount int
		if fields[i], byteCount = binary.Varint(encoded); byteCount <= 0 {
			return nil, false
		}
		encoded = encoded[byteCount:]
	}
	for _, length := range fields[nameLengthField:] {
		if length < 0 || length > int64(len(encoded)) {
			return nil, false
		}
	}
	n.name = string(encoded[:fields[nameLengthField]])
	n.inode = uint64(fields[inodeField]) //nolint:gosec // writeNode converted it
	n.ctime = fields[ctimeField]
	n.size = fields[sizeField]
	n.mode = uint32(fields[modeField]) //nolint:gosec // writeNode converted it
	n.isUncertain = fields[flagsField]&uncertainFlag != 0
	n.isOpaque = fields[flagsField]&opaqueFlag != 0
	rest = encoded[len(n.name):]
	n.children = make([]*node, fields[childCountField])
	for i := range n.children {
		n.children[i] = new(node)
		if rest, isValid = decodeNode(rest, n.children[i]); !isValid {
			return nil, false
		}
	}
	return rest, true
}
