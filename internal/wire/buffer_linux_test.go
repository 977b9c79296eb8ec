package wire

import (
	"bytes"
	"testing"
)

func TestReleaseBufferPagesLeavesBuffersInUseIntact(t *testing.T) {
	expected := bytes.Repeat([]byte{'x'}, MaxData)
	buffers := make([][]byte, 8)
	for index := range buffers {
		buffers[index] = GetBuffer()
		copy(buffers[index], expected)
	}
	for index := 0; index < len(buffers); index += 2 {
		PutBuffer(buffers[index])
	}
	ReleaseBufferPages()
	for index := 1; index < len(buffers); index += 2 {
		if !bytes.Equal(buffers[index], expected) {
			t.Errorf("buffer %d has changed while it was in use", index)
		}
	}
}
