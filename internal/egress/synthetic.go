package egress

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/egress/policy"
	"github.com/berth/berth/internal/wire"
)

const (
	// A slot holds the time of its last use in seconds, and a name that is padded with zeros.
	timestampSize = 8
	slotSize      = timestampSize + 256
	// probeCount is how many consecutive addresses a name may get.
	probeCount = 32
	// minRetention is how long an address keeps its name after its last use, at least. It exceeds the TTL of an answer.
	minRetention = 10 * time.Minute
)

var (
	syntheticBlock = netip.MustParsePrefix(wire.SyntheticBlock)

	errUnassignedAddress = errors.New("no name has that address since the sandbox started; connect by name")
	errNoFreeAddress     = errors.New("the sandbox has used too many different names in the last ten minutes")
)

// addressTable assigns the addresses of syntheticBlock to names. It is a hash table with one slot for each address,
// so a name gets the same address in every sandbox unless it collides. Its sparse file outlasts the process.
type addressTable struct {
	mu   sync.Mutex
	file interface {
		io.ReaderAt
		io.WriterAt
	}
}

// newAddressTable rejects a file that is not in memory, since a read of that could block.
func newAddressTable(file *os.File) (*addressTable, error) {
	const getSealsCommand = 1034 // F_GET_SEALS
	err := controlSocket(file, func(descriptor int) error {
		_, err := unix.FcntlInt(uintptr(descriptor), getSealsCommand, 0)
		return err
	})
	return &addressTable{file: file}, err
}

// assignAddress returns the address of name. If none is free, it takes the least recently used one that has expired.
func (t *addressTable) assignAddress(name string, now time.Time) (netip.Addr, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	hash := sha256.Sum256([]byte(name))
	var selectedIndex uint16
	oldestUse := now
	for probe := range uint16(probeCount) {
		index := binary.BigEndian.Uint16(hash[:]) + probe
		storedName, lastUse := t.readSlot(index)
		if storedName == name || storedName == "" {
			return t.writeSlot(index, name, now)
		}
		if lastUse.Before(oldestUse) {
			selectedIndex = index
			oldestUse = lastUse
		}
	}
	if now.Sub(oldestUse) < minRetention {
		return netip.Addr{}, errNoFreeAddress
	}
	return t.writeSlot(selectedIndex, name, now)
}

// findTarget returns the name of addr, which is in syntheticBlock, and counts that as a use.
func (t *addressTable) findTarget(addr netip.Addr, now time.Time) (policy.Target, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	index := binary.BigEndian.Uint16(addr.AsSlice()[2:])
	name, _ := t.readSlot(index)
	target, err := policy.ParseTarget(name) // the guest can write the file too
	if err != nil {
		return target, errUnassignedAddress
	}
	_, err = t.writeSlot(index, name, now)
	return target, err
}

func (t *addressTable) readSlot(index uint16) (name string, lastUse time.Time) {
	var slot [slotSize]byte
	_, _ = t.file.ReadAt(slot[:], int64(index)*slotSize) // a slot past the end is empty
	seconds := int64(binary.BigEndian.Uint64(slot[:]))   //nolint:gosec // any value is a time
	return string(bytes.TrimRight(slot[timestampSize:], "\x00")), time.Unix(seconds, 0)
}

func (t *addressTable) writeSlot(index uint16, name string, now time.Time) (netip.Addr, error) {
	var slot [slotSize]byte
	binary.BigEndian.PutUint64(slot[:], uint64(now.Unix())) //nolint:gosec // readSlot converts it back
	copy(slot[timestampSize:], name)
	if _, err := t.file.WriteAt(slot[:], int64(index)*slotSize); err != nil {
		return netip.Addr{}, fmt.Errorf("write the address table: %w", err)
	}
	address := syntheticBlock.Addr().As4()
	binary.BigEndian.PutUint16(address[2:], index)
	return netip.AddrFrom4(address), nil
}
