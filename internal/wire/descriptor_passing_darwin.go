package wire

import (
	"os"
	"sync"
)

const supportsDescriptorPassing = false

func reopenPipe(int) *os.File { return nil }

func splice(_, _ *os.File, _ *sync.Mutex) {}
