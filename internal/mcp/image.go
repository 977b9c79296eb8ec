package mcp

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	_ "image/gif" // for DecodeConfig, as are the next two
	_ "image/jpeg"
	_ "image/png"
)

// The largest image that models' APIs take: 5 MiB once it is in base64, and 8,000 pixels on a side.
const maxImageBytes, maxImageSide = 5 << 20 / 4 * 3, 8000

// imageResult is a result that is an image.
type imageResult struct {
	data            []byte
	mediaType, path string
}

// check rejects an image that a model's API would. It stays in the
// conversation, so each later request would fail too.
func (p imageResult) check() error {
	const smaller = "scale a copy down with terminal, and read that"
	if len(p.data) > maxImageBytes {
		return fmt.Errorf("%s is %d bytes, and an image may be %d; %s", p.path, len(p.data), maxImageBytes, smaller)
	}
	size, _, err := image.DecodeConfig(bytes.NewReader(p.data))
	if err != nil && !errors.Is(err, image.ErrFormat) || !p.isComplete() {
		return fmt.Errorf("%s is a damaged or unfinished image (%s, %d bytes); inspect it with terminal", p.path, p.mediaType, len(p.data))
	}
	if max(size.Width, size.Height) > maxImageSide {
		return fmt.Errorf("%s is %d by %d pixels, and a side may have %d; %s", p.path, size.Width, size.Height, maxImageSide, smaller)
	}
	return nil
}

// isComplete looks for the image's end.
func (p imageResult) isComplete() bool {
	switch p.mediaType {
	case "image/png":
		return bytes.Contains(p.data, []byte("IEND"))
	case "image/jpeg":
		return bytes.Contains(p.data, []byte("\xff\xd9"))
	case "image/webp":
		return len(p.data) >= 8 && int64(binary.LittleEndian.Uint32(p.data[4:]))+8 <= int64(len(p.data))
	}
	return true
}
