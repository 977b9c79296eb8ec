package archive

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"testing"
)

func TestTruncatedArchiveIsRejected(t *testing.T) {
	const blockSize = 512
	for _, top := range []string{"./", "top/", ""} {
		var buffer bytes.Buffer
		w := tar.NewWriter(&buffer)
		var err error
		if top != "" {
			err = w.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: top, Mode: 0o755})
		}
		for _, name := range []string{"a", "b"} {
			err = errors.Join(err, w.WriteHeader(&tar.Header{Name: top + name, Mode: 0o644, Size: 2 * blockSize}))
			_, writeErr := w.Write(make([]byte, 2*blockSize)) // the content looks like the end-of-archive blocks
			err = errors.Join(err, writeErr)
		}
		if err := errors.Join(err, w.Close()); err != nil {
			t.Fatal(err)
		}
		for length := 0; length <= buffer.Len(); length += blockSize / 2 {
			var copied bytes.Buffer
			mergeErr := CopyWithRoot(&copied, bytes.NewReader(buffer.Bytes()[:length]))
			if mergeErr == nil {
				mergeErr = Merge(t.TempDir(), &copied, MergeOptions{})
			}
			root, err := os.OpenRoot(t.TempDir())
			if err != nil {
				t.Fatal(err)
			}
			unpackErr := errors.Join(Unpack(root, bytes.NewReader(buffer.Bytes()[:length]), Options{}), root.Close())
			isRejected := errors.Is(mergeErr, fs.ErrInvalid) && errors.Is(unpackErr, io.ErrUnexpectedEOF)
			if length < buffer.Len() && !isRejected || length == buffer.Len() && errors.Join(mergeErr, unpackErr) != nil {
				t.Errorf("top %q, %d of %d bytes: Merge returned %v, and Unpack %v", top, length, buffer.Len(), mergeErr, unpackErr)
			}
		}
	}
}
