package berth

import (
	"io/fs"

	"github.com/berth/berth/internal/guestbin"
	"github.com/berth/berth/internal/sandbox"
)

// UsePrograms supplies the guest and the host-only programs, so that the machine where this program runs needs no Go.
// files is the directory that cmd/berth-prebuild wrote, or an [embed.FS] of it. It is an error if they were built for another
// version of Berth. Call it once, before any other function of this package.
func UsePrograms(files fs.FS) error { return guestbin.UsePrebuilt(files, sandbox.ProgramSources) }
