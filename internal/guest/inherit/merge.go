package inherit

import (
	"bufio"
	"bytes"
	"errors"
	"hash/maphash"
	"io"
	"os"
)

// writeMergedBundle writes the certificates in the files at imagePaths that can be read, and then those of
// hostCertificates, each once. It streams them, since its garbage stays in an idle guest's memory.
func writeMergedBundle(path string, hostCertificates io.Reader, imagePaths []string) error {
	if err := writePublicFile(path, nil); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	const bufferSize = 16 << 10
	merger := bundleMerger{
		output: bufio.NewWriterSize(file, bufferSize), buffer: make([]byte, bufferSize), seed: maphash.MakeSeed(), seen: map[uint64]bool{},
	}
	for _, imagePath := range imagePaths {
		if imageFile, err := openBundleFile(imagePath); err == nil {
			_ = merger.add(imageFile) // TLS clients skip an unreadable file too
			_ = imageFile.Close()
		}
	}
	err = merger.add(hostCertificates)
	return errors.Join(err, merger.output.Flush(), file.Close())
}

type bundleMerger struct {
	output *bufio.Writer
	buffer []byte
	seed   maphash.Seed
	seen   map[uint64]bool
}

// add copies the new certificates in input. Everything else, such as a private key, is left out.
func (m bundleMerger) add(input io.Reader) error {
	blocks := bufio.NewScanner(input)
	blocks.Buffer(m.buffer, maxBundleSize)
	blocks.Split(scanPEMBlocks)
	for blocks.Scan() {
		block := blocks.Bytes()
		header, _, _ := bytes.Cut(block, []byte("\n"))
		hash := maphash.Bytes(m.seed, block)
		if bytes.HasSuffix(bytes.TrimSpace(header), []byte(" CERTIFICATE-----")) && !m.seen[hash] {
			m.seen[hash] = true
			_, _ = m.output.Write(block) // Flush reports a failure
			_ = m.output.WriteByte('\n')
		}
	}
	return blocks.Err()
}

// scanPEMBlocks is a bufio.SplitFunc. Decoding the blocks, or scanning their lines, would take a twentieth of a cold start.
func scanPEMBlocks(data []byte, _ bool) (advance int, block []byte, err error) {
	const beginMarker, endMarker, dashes = "-----BEGIN ", "-----END ", "-----"
	body, trailer, _ := bytes.Cut(data, []byte(endMarker))
	_, rest, isComplete := bytes.Cut(trailer, []byte(dashes))
	if !isComplete {
		return 0, nil, nil
	}
	advance = len(data) - len(rest)
	parts := bytes.Split(body, []byte(beginMarker)) // all but the last are other text, or truncated blocks
	if len(parts) == 1 {
		return advance, []byte{}, nil
	}
	return advance, data[len(body)-len(parts[len(parts)-1])-len(beginMarker) : advance], nil
}
