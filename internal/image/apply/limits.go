package apply

import (
	"archive/tar"

	"github.com/berth/berth/internal/image"
	"github.com/berth/berth/internal/wire"
)

// EntryCounter enforces a layer's limits on the entries of an archive.
type EntryCounter struct{ byteCount, entryCount int64 }

// AddEntry counts header, and fails if the archive then exceeds image.MaxLayerEntries or image.MaxLayerBytes.
func (c *EntryCounter) AddEntry(header *tar.Header) error {
	c.entryCount++
	if c.entryCount > image.MaxLayerEntries {
		return wire.Errorf(wire.TooLarge, "it has more than the limit of %d entries", image.MaxLayerEntries)
	}
	if header.Size > image.MaxLayerBytes-c.byteCount {
		return wire.Errorf(wire.TooLarge, "its files exceed the limit of %d GiB, at %.200q", image.MaxLayerBytes>>30, header.Name)
	}
	c.byteCount += max(header.Size, 0)
	return nil
}
