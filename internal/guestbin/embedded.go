//go:build embedguest

package guestbin

import (
	"embed"
	"io/fs"
)

// embedded holds what `make guests` writes.
//
//go:embed prebuilt
var embedded embed.FS

func init() { prebuilt, _ = fs.Sub(embedded, "prebuilt") } // the name is valid
