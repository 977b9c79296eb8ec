// Package gostack grows a goroutine's stack in one step, while few frames are on it.
//
// The runtime doubles a stack each time it overflows, and reads the metadata of every function on it to move its frame.
// In a new process those reads are page faults, which take 0.2 ms of the start of berth. So importing this package
// grows the main goroutine's stack. It has no imports, which lets it be initialized before the packages that need that.
package gostack

// frameSize makes a stack 64 KiB, of which only the pages that are used become resident.
const frameSize = 48 << 10

func init() { Grow() }

// Grow makes the calling goroutine's stack large enough for a call to the guest.
func Grow() { reserveFrame(-1) }

// reserveFrame has a frame of frameSize, which it does not write if index is negative.
//
//go:noinline
func reserveFrame(index int) byte {
	if index < 0 {
		return 0
	}
	var frame [frameSize]byte
	frame[index] = 1
	return frame[index/2]
}
