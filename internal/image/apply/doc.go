// Package apply unpacks an OCI layer into a directory in overlayfs' userxattr format, with containerd's applier.
package apply

// OwnerXattr holds "UID:GID" on a file or directory whose owner the id mapping cannot represent.
// overlayfs copies it up, so a layer that is packed from a sandbox can have the image's owner again.
const OwnerXattr = "user.berth.owner"

// MaxWriteBytes bounds a write to a file. A larger one makes the page cache take large free blocks, which a virtual machine
// has often returned to its host, and which then take several times as long to fill.
const MaxWriteBytes = 32 << 10

// Request describes the unpacking of one layer.
type Request struct {
	// Dir is the empty directory that receives the layer.
	Dir string
	// LowerDirs are the layers below it, lowest first.
	LowerDirs []string
	// MaxID is the highest user and group id that is mapped.
	MaxID int
	// RequireEndMarker rejects an archive without its final zero blocks. It detects truncation where there is no digest.
	RequireEndMarker bool
}
