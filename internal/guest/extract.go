package guest

import (
	"archive/tar"
	"bufio"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/berth/berth/internal/wire"
	"github.com/berth/berth/internal/wire/archive"
)

// The commands in this file run as root in a helper container, which has each part of a snapshot mounted in partsDir.
const partsDir = "/mnt"

// packParts writes a tar stream of chunks. Those named for a part, joined in order, are the archive of its directory.
func packParts(w io.Writer, parts []string) error {
	parent, err := os.OpenRoot(partsDir)
	if err != nil {
		return err
	}
	defer func() { _ = parent.Close() }()
	buffered := bufio.NewWriterSize(w, 1<<20)
	chunks := tar.NewWriter(buffered)
	for _, part := range parts {
		if err := archive.Pack(parent, part, chunkWriter{chunks, part}, archive.PackOptions{FIFOs: true}); err != nil {
			return err
		}
	}
	if err := chunks.Close(); err != nil {
		return err
	}
	return buffered.Flush()
}

// chunkWriter makes each write an entry of a tar stream.
type chunkWriter struct {
	chunks *tar.Writer
	name   string
}

func (w chunkWriter) Write(p []byte) (int, error) {
	if err := w.chunks.WriteHeader(&tar.Header{Name: w.name, Size: int64(len(p))}); err != nil {
		return 0, err
	}
	return w.chunks.Write(p)
}

// extractParts is the command `extract [--no-top] [--from DIR PART...]`. It extracts each part's archive, with its owners.
// The archives are PART.tar in DIR, or else the entries of a tar stream on stdin, which are named for their parts.
func extractParts(args []string) error {
	flags := flag.NewFlagSet("extract", flag.ContinueOnError)
	noTop := flags.Bool("no-top", false, "names in an archive are relative to the part's directory, and do not start with it")
	sourceDir := flags.String("from", "", "the `directory` of the archives")
	if err := flags.Parse(args); err != nil {
		return err
	}
	options := archive.Options{Top: ".", Owners: true, FIFOs: true}
	if *noTop {
		options.Top = ""
	}
	if *sourceDir == "" {
		return extractStream(os.Stdin, options)
	}
	for _, part := range flags.Args() {
		file, err := os.Open(filepath.Join(*sourceDir, part+".tar"))
		if err != nil {
			return err
		}
		err = withPartRoot(part, func(root *os.Root) error { return archive.UnpackParallel(root, file, options) })
		_ = file.Close()
		if err != nil {
			return err
		}
	}
	_, err := fmt.Println(wire.ExtractedLine)
	return err
}

func extractStream(r io.Reader, options archive.Options) error {
	for archives := tar.NewReader(r); ; {
		header, err := archives.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("read the snapshot: %w", err)
		}
		err = withPartRoot(header.Name, func(root *os.Root) error { return archive.Unpack(root, archives, options) })
		if err != nil {
			return err
		}
	}
}

func withPartRoot(part string, extract func(*os.Root) error) error {
	root, err := os.OpenRoot(filepath.Join(partsDir, filepath.Base(part)))
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	return extract(root)
}
