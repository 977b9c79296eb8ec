// Package idmap maps the user and group ids of an image to ids on the host.
//
// Id 0 is the calling user. Ids 1 to 65535 are the caller's subordinate ids, if it has any.
package idmap

import (
	"fmt"
	"os"
)

// SubordinateCount is the number of ids after id 0 in a mapping that has subordinate ids.
const SubordinateCount = 65535

// OverflowID is the user and group, nobody, of an archive's file whose own ids are above SubordinateCount.
const OverflowID = 65534

// Mapping is the id map of a user namespace.
type Mapping struct {
	// UID and GID are the caller's ids on the host.
	UID, GID int
	// InnerUID and InnerGID are the caller's ids in the namespace. They are 0 in a mapping with subordinate ids.
	InnerUID, InnerGID int
	// SubUID and SubGID are the host ids of id 1. They are 0 in a mapping with a single id.
	SubUID, SubGID int
	// Advice says why DetectMapping found no subordinate ids, and how to get them. It is empty if it found them.
	Advice string

	// uidProgram and gidProgram are the paths of newuidmap and newgidmap. They are empty if the caller writes the maps.
	uidProgram, gidProgram string
}

// NewSingleMapping returns the mapping that has only the calling user. It does no I/O, and needs no newuidmap.
func NewSingleMapping() Mapping { return Mapping{UID: os.Geteuid(), GID: os.Getegid()} }

// HasSubordinateIDs reports whether ids 1 to 65535 are mapped.
func (m Mapping) HasSubordinateIDs() bool { return m.SubUID != 0 }

// Key identifies the host ids of the mapping, as in "1000.1000" or "1000.1000-100000.100000". It is valid in a file name.
// Files that were written under one key have the wrong owners under another.
func (m Mapping) Key() string {
	if !m.HasSubordinateIDs() {
		return fmt.Sprintf("%d.%d", m.UID, m.GID)
	}
	return fmt.Sprintf("%d.%d-%d.%d", m.UID, m.GID, m.SubUID, m.SubGID)
}

// String describes the mapping to a user.
func (m Mapping) String() string {
	if !m.HasSubordinateIDs() {
		return fmt.Sprintf("a single id: every user of an image is uid %d", m.UID)
	}
	return fmt.Sprintf("subordinate ids: an image's root is uid %d, and its other users are uids %d to %d",
		m.UID, m.SubUID, m.SubUID+SubordinateCount-1)
}
