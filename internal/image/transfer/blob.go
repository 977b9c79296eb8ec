package transfer

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/moby/go-archive/compression"
)

// A layer's archive is stored beside the unpacked layer, and is deleted with it. It has what unpacking may lose: owners beyond
// the id mapping, and device nodes. It also has the digest under which a registry knows the layer.

// blobInfoName is the file that describes a layer's archive. It is written last.
const blobInfoName = "blob.json"

// blobInfo describes a layer's archive.
type blobInfo struct {
	// MediaType is one of OCI's three for a layer.
	MediaType types.MediaType `json:"media_type"`
	Digest    v1.Hash         `json:"digest"`
	Size      int64           `json:"size"`
	// DiffID is the digest of the uncompressed archive.
	DiffID v1.Hash `json:"diff_id"`
	// Repository is where the archive was pulled from. A push to the same registry mounts it from there.
	Repository string `json:"repository,omitempty"`
}

// blob is an open archive. Its file is closed when the program exits.
type blob struct {
	blobInfo
	file *os.File
}

// newReader returns an independent reader of the whole archive.
func (b blob) newReader() io.Reader { return io.NewSectionReader(b.file, 0, b.Size) }

// layerMediaTypes has the compression formats that OCI allows.
var layerMediaTypes = map[compression.Compression]types.MediaType{
	compression.None: types.OCIUncompressedLayer,
	compression.Gzip: types.OCILayer,
	compression.Zstd: types.OCILayerZStd,
}

// openBlob returns the archive in sideDir. It fails if there is none, or if a crash has left it incomplete.
func openBlob(sideDir string) (opened blob, err error) {
	data, err := os.ReadFile(filepath.Join(sideDir, blobInfoName))
	if err != nil {
		return blob{}, err
	}
	if err := json.Unmarshal(data, &opened.blobInfo); err != nil {
		return blob{}, fmt.Errorf("parse %s in %s: %w", blobInfoName, sideDir, err)
	}
	if opened.file, err = os.Open(filepath.Join(sideDir, opened.Digest.Hex)); err != nil {
		return blob{}, err
	}
	if info, err := opened.file.Stat(); err != nil || info.Size() != opened.Size {
		return blob{}, errors.Join(fmt.Errorf("%s is incomplete", opened.file.Name()), err, opened.file.Close())
	}
	return opened, nil
}

// moveTo makes the archive's temporary file the archive in sideDir. That must be a draft's, or be locked.
func (b blob) moveTo(sideDir string) error {
	data, _ := json.Marshal(b.blobInfo) // strings and numbers always encode
	if err := os.Rename(b.file.Name(), filepath.Join(sideDir, b.Digest.Hex)); err != nil {
		return fmt.Errorf("store the archive of a layer: %w", err)
	}
	// The old description stays valid until the rename. No fsync is needed, since a damaged one is replaced.
	tempPath := filepath.Join(sideDir, blobInfoName+".new")
	if err := os.WriteFile(tempPath, data, 0o600); err != nil {
		return fmt.Errorf("store the archive of a layer: %w", err)
	}
	return os.Rename(tempPath, filepath.Join(sideDir, blobInfoName))
}

// acquireLock locks path exclusively, after opening it with openFlags.
func acquireLock(ctx context.Context, path string, openFlags int) (unlock func(), err error) {
	const pollInterval = 20 * time.Millisecond
	lock := flock.New(path, flock.SetFlag(openFlags))
	if _, err := lock.TryLockContext(ctx, pollInterval); err != nil {
		return nil, fmt.Errorf("lock %s: %w", path, err)
	}
	return func() { _ = lock.Close() }, nil
}

// digester computes the SHA-256 digest and the size of what is written to it.
type digester struct {
	hash      hash.Hash
	byteCount int64
}

func newDigester() *digester { return &digester{hash: sha256.New()} }

func (d *digester) Write(data []byte) (int, error) {
	d.byteCount += int64(len(data))
	return d.hash.Write(data)
}

func (d *digester) getDigest() v1.Hash {
	return v1.Hash{Algorithm: "sha256", Hex: hex.EncodeToString(d.hash.Sum(nil))}
}

func computeHash(data []byte) v1.Hash {
	sum := newDigester()
	_, _ = sum.Write(data) // a hash never fails
	return sum.getDigest()
}
