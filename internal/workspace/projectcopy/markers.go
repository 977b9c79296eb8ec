package projectcopy

import "bytes"

// openingMarker starts each conflict that Sync writes into the sandbox's files.
const openingMarker = "<<<<<<< sandbox"

// hasNewMarkers reports whether the change adds a conflict marker of Sync.
func (c change) hasNewMarkers() (bool, error) {
	nextCount, err := c.next.countMarkers()
	if err != nil || nextCount == 0 {
		return false, err
	}
	baseCount, err := c.base.countMarkers()
	return nextCount > baseCount, err
}

func (v version) countMarkers() (count int, err error) {
	const maxMarkedBytes = 3 * maxMergeBytes // both sides of a merge, and its markers
	if !v.isRegular() || v.size > maxMarkedBytes {
		return 0, nil
	}
	var content bytes.Buffer
	if err := v.writeContent(&content); err != nil {
		return 0, err
	}
	for line := range bytes.Lines(content.Bytes()) {
		if string(bytes.TrimRight(line, "\r\n")) == openingMarker {
			count++
		}
	}
	return count, nil
}
