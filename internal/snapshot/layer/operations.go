package layer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
)

// Measure walks the trees at paths, whatever their modes and owners. It skips a path that does not exist.
func (s *Store) Measure(ctx context.Context, paths ...string) (usage Usage, err error) {
	err = s.Run(ctx, Call{Operation: OperationMeasure, Request: paths, Result: &usage})
	return usage, err
}

// Rename is rename(2), also for a directory that the caller cannot write to or does not own. It usually starts no process.
func (s *Store) Rename(ctx context.Context, oldPath, newPath string) error {
	err := syscall.Rename(oldPath, newPath)
	if errors.Is(err, os.ErrPermission) {
		err = s.Run(ctx, Call{Operation: OperationRename, Request: RenameRequest{OldPath: oldPath, NewPath: newPath}})
	}
	if err != nil {
		return fmt.Errorf("rename %s to %s: %w", oldPath, newPath, err)
	}
	return nil
}

// Materialize copies the tree of chain, which must be leased or pinned, to the new plain directory dir.
// Unless indexPath is "", it writes the index with which the first Save of dir copies only what has changed.
// After a failure, dir is incomplete, and the caller must discard it.
func (s *Store) Materialize(ctx context.Context, chain Chain, dir, indexPath string) error {
	if err := s.Verify(ctx, chain...); err != nil {
		return err
	}
	var entries bytes.Buffer
	request := MaterializeRequest{LayerDirs: s.ListPaths(chain), TargetDir: dir}
	if err := s.Run(ctx, Call{Operation: OperationMaterialize, Request: request, Stdout: &entries}); err != nil {
		return fmt.Errorf("copy layers to %s: %w", dir, err)
	}
	if indexPath == "" {
		return nil
	}
	return writeIndex(indexPath, indexHeader{Chain: chain, StoredBytes: s.Size(chain)}, entries.Bytes())
}

// CreateUpperDir creates the directory dir for an overlay on chain. An overlay's root has the attributes of its upper
// directory, so dir gets those of the top layer. It starts no process if the caller owns that layer's root and it has no xattrs.
func (s *Store) CreateUpperDir(ctx context.Context, chain Chain, dir string) error {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	if err := os.Chown(dir, -1, os.Getegid()); err != nil { // a set-group-ID parent passes its group down
		return err
	}
	if len(chain) == 0 {
		return os.Chmod(dir, 0o755)
	}
	topDir := s.Path(chain[len(chain)-1])
	info, err := os.Lstat(topDir)
	if err != nil {
		return err
	}
	stat := info.Sys().(*syscall.Stat_t)
	if int(stat.Uid) != os.Geteuid() || int(stat.Gid) != os.Getegid() || hasXattrs(topDir) {
		return s.Run(ctx, Call{Operation: OperationCopyRoot, Request: MaterializeRequest{LayerDirs: []string{topDir}, TargetDir: dir}})
	}
	if err := os.Chmod(dir, info.Mode()); err != nil {
		return err
	}
	return os.Chtimes(dir, info.ModTime(), info.ModTime())
}

// The special names in the tar archive of an OCI layer.
const (
	// WhiteoutPrefix and a name delete that name from the lower layers.
	WhiteoutPrefix = ".wh."
	// OpaqueMarker deletes the lower layers' entries from its directory.
	OpaqueMarker = ".wh..wh..opq"
	// XattrRecordPrefix starts the key of a PAX record that holds an extended attribute.
	XattrRecordPrefix = "SCHILY.xattr."
)

// PackOptions select what Pack writes.
type PackOptions struct {
	// Layers are merged into the archive. They must be leased or pinned.
	Layers Chain
	// Lower is the chain that Layers is on. The archive has whiteouts for its files that Layers deletes.
	Lower Chain
	// Prefix, such as "workspace", is where the tree is in the archive. That directory is opaque if Lower is empty.
	// With no Prefix the tree is the root.
	Prefix string
}

// Pack writes an uncompressed OCI layer with the image's ids to writer. The same layers always give the same bytes.
// It fails for a file whose name starts with ".wh.", which the format would turn into a deletion.
func (s *Store) Pack(ctx context.Context, options PackOptions, writer io.Writer) error {
	if err := s.Verify(ctx, options.Layers...); err != nil {
		return err
	}
	request := PackRequest{LowerDirs: s.ListPaths(options.Lower), LayerDirs: s.ListPaths(options.Layers), Prefix: options.Prefix}
	return s.Run(ctx, Call{Operation: OperationPack, Request: request, Stdout: writer})
}
