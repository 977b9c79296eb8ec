package native

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/egress/authority"
	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/guest/inherit"
	"github.com/berth/berth/internal/wire"
)

// systemBundleName is the file in BinDir that a sandbox without an image sees as the machine's certificate authorities.
const systemBundleName = "system-bundle.crt"

// writeSystemBundle returns the mount of a copy of the machine's bundle that also has the sandbox's certificate authority.
// It returns none for a sandbox without a secret, or with an image, whose guest updates the bundle itself.
func (p plan) writeSystemBundle() ([]wire.Entry, error) {
	s := p.sandbox
	if len(s.Spec.Secrets) == 0 || p.image != nil {
		return nil, nil
	}
	target, err := filepath.EvalSymlinks(inherit.FindSystemBundle())
	if err != nil || slices.ContainsFunc(s.Spec.Volumes, func(v config.Volume) bool { return fstree.IsWithin(target, v.Target) }) {
		return nil, nil //nolint:nilerr // the sandbox does not see the machine's bundle
	}
	bundle, err := os.ReadFile(target) //nolint:gosec // one of inherit.SystemBundlePaths
	if err != nil {
		return nil, nil //nolint:nilerr // the sandbox cannot read it either
	}
	_, certificate, err := authority.Load(filepath.Join(s.Dir, backend.AuthorityFile))
	if err != nil {
		return nil, err
	}
	source := filepath.Join(s.Dir, backend.BinDir, systemBundleName)
	//nolint:gosec // the content is public
	if err := os.WriteFile(source, slices.Concat(bundle, []byte("\n"+certificate)), 0o644); err != nil {
		return nil, fmt.Errorf("copy %s: %w", target, err)
	}
	return []wire.Entry{{Kind: wire.Bind, Source: source, Target: target, ReadOnly: true, Optional: true}}, nil
}
