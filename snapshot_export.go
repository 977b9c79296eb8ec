package berth

import "context"

// ExportOptions adjust ExportSnapshot.
type ExportOptions struct {
	// AllowSecrets exports a snapshot even if a file in it contains the value of a secret variable.
	AllowSecrets bool
}

// ExportSnapshot stores a snapshot in the ImageStore as imageName: its root file system, /workspace and home directory,
// with the configuration of the sandbox's image. It leaves out mounts, shell state, variables and Berth's own files.
//
// If a file contains the value of a secret variable, the error is ErrMasked. For a sandbox without an image, or on a
// backend other than native and docker, it is ErrUnsupported.
func (s *Sandbox) ExportSnapshot(ctx context.Context, snapshot, imageName string, o ExportOptions) (Image, error) {
	store, stored, err := s.client.Operations().ExportSnapshot(ctx, snapshot, imageName, o.AllowSecrets)
	if err != nil {
		return Image{}, err
	}
	return (&ImageStore{store: store}).describeStored(stored, nil)
}
