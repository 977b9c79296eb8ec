package apply

import (
	"archive/tar"
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/snapshot/layer"
)

// aclXattrs are the extended attributes that hold POSIX ACLs.
var aclXattrs = []string{"system.posix_acl_access", "system.posix_acl_default"}

// pendingACLs maps an entry's path to its aclXattrs. They are set last, so that no entry inherits a directory's default ACL.
type pendingACLs map[string]map[string]string

func (p pendingACLs) addACL(path, xattrName, value string) {
	if p[path] == nil {
		p[path] = map[string]string{}
	}
	p[path][xattrName] = value
}

// replaceACLs records the ACLs of header, in place of those of an earlier entry with its name.
func (p pendingACLs) replaceACLs(header *tar.Header) {
	delete(p, header.Name)
	for _, xattrName := range aclXattrs {
		if value, isPresent := header.PAXRecords[layer.XattrRecordPrefix+xattrName]; isPresent {
			p.addACL(header.Name, xattrName, value)
		}
	}
}

// setACLs omits an ACL that has an unmapped id, that the file system does not support, or whose entry is not in the layer.
func (p pendingACLs) setACLs() error {
	for path, values := range p {
		for xattrName, value := range values {
			err := unix.Lsetxattr(path, xattrName, []byte(value), 0)
			isAbsent := errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR)
			if err != nil && !isAbsent && !errors.Is(err, unix.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
				return fmt.Errorf("set the ACL of %.200q: %w", path, err)
			}
		}
	}
	return nil
}
