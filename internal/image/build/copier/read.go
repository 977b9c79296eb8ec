package copier

import (
	"context"
	"io"

	"github.com/berth/berth/internal/image/build/filetree"
	"github.com/berth/berth/internal/image/build/plan"
)

// Read returns the digest of the files that request selects. If request.WritesArchive is set, it writes them to output.
func Read(request plan.ReadRequest, output io.Writer) (digest string, err error) {
	tree, err := filetree.OpenChain(request.LayerDirs)
	if err != nil {
		return "", err
	}
	defer tree.Close()
	files, err := tree.Select(request.Selection)
	if err != nil {
		return "", err
	}
	if !request.WritesArchive {
		output = nil
	}
	return files.Pack(context.Background(), output)
}
