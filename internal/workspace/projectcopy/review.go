package projectcopy

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/berth/berth/internal/wire"
)

// versionSeparator joins the digests of the two paths of a rename.
const versionSeparator = "-"

// computeDigest identifies the path, and the mode and content of both sides.
func (c change) computeDigest() (string, error) {
	hash := sha256.New()
	for _, side := range []version{c.base, c.next} {
		_, _ = fmt.Fprintf(hash, "%q %o %d\n", c.path, normalizeMode(side.mode), side.size) // a hash never fails
		if err := side.writeContent(hash); err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("%.16x", hash.Sum(nil)), nil
}

// addVersions sets Version in described, which describes changes.
func addVersions(described []Change, changes []change) (err error) {
	digests := map[string]string{}
	for _, one := range changes {
		if digests[one.path], err = one.computeDigest(); err != nil {
			return err
		}
	}
	for index, one := range described {
		described[index].Version = digests[one.Path]
		if one.OldPath != "" {
			described[index].Version += versionSeparator + digests[one.OldPath]
		}
	}
	return nil
}

// checkVersions fails unless changes are exactly those of ExpectedVersions, if that is not nil.
// The host has already read the contents of changes, so the sandbox cannot modify them between this check and the write.
func (c Copy) checkVersions(changes []change) error {
	if c.ExpectedVersions == nil {
		return nil
	}
	unmatched := map[string]bool{}
	for _, expected := range c.ExpectedVersions {
		for digest := range strings.SplitSeq(expected, versionSeparator) {
			unmatched[digest] = true
		}
	}
	var unreviewedPaths []string
	for _, one := range changes {
		digest, err := one.computeDigest()
		if err != nil {
			return err
		}
		if !unmatched[digest] {
			unreviewedPaths = append(unreviewedPaths, one.path)
		}
		delete(unmatched, digest)
	}
	switch {
	case len(unreviewedPaths) > 0:
		return wire.Errorf(wire.Conflict, "nothing was applied, because these differ from the reviewed version: %s", formatPaths(unreviewedPaths))
	case len(unmatched) > 0:
		return wire.Errorf(wire.Conflict, "nothing was applied, because a reviewed change has since been applied or reverted")
	}
	return nil
}
