// Package gctune adjusts the garbage collector for a short-lived process. Only a program's main function may use it.
package gctune

import (
	"runtime"
	"runtime/debug"
)

// initialPercent scales the runtime's first heap goal from 4 MiB to 32 MiB.
const initialPercent = 800

// DelayFirstCollection lets the heap reach 32 MiB before the first collection, which restores GOGC. A process that lists
// a tree keeps nearly all that it allocates, so earlier collections would take a tenth of its time and free little.
func DelayFirstCollection() {
	originalPercent := debug.SetGCPercent(initialPercent)
	// The sentinel is a pointer, since the runtime may batch a small object without any with one that stays reachable.
	runtime.AddCleanup(new(*byte), func(percent int) { debug.SetGCPercent(percent) }, originalPercent)
}
