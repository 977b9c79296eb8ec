package layer

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"slices"
	"syscall"
)

// SaveOptions name a live directory.
type SaveOptions struct {
	// LiveDir may be changing.
	LiveDir string
	// IsUpper means that LiveDir is the upper directory of an overlay on Base. Otherwise it is a plain directory, and Base is ignored.
	IsUpper bool
	Base    Chain
	// IndexPath is a file in which Save records what it has saved, so that the next Save of LiveDir copies only what has changed.
	// The sandbox must not be able to write to it. Delete it with LiveDir. It is only a cache: if it is missing or damaged, or
	// its layers have been collected, Save copies all of LiveDir. With "", Save always does.
	IndexPath string
}

// Save returns a pinned chain of at most MaxChainLength layers whose tree is the present content of the live directory,
// over Base if it has one. If nothing has changed, it adds no layer. Sockets and devices are left out.
// The caller must not run two saves with one IndexPath at once.
func (s *Session) Save(ctx context.Context, options SaveOptions) (Chain, error) {
	chain, err := s.saveChanges(ctx, options)
	// Overlayfs refuses to hold whiteouts, and NFS may lack extended attributes. A full copy of a plain directory needs neither.
	isRefused := errors.Is(err, syscall.EPERM) || errors.Is(err, errors.ErrUnsupported)
	if isRefused && !options.IsUpper && os.Remove(options.IndexPath) == nil {
		return s.saveChanges(ctx, options)
	}
	return chain, err
}

func (s *Session) saveChanges(ctx context.Context, options SaveOptions) (Chain, error) {
	if !options.IsUpper {
		options.Base = nil
	}
	if err := s.Pin(ctx, options.Base...); err != nil {
		return nil, err
	}
	header, oldEntries := readIndex(options.IndexPath)
	if header.IsUpper != options.IsUpper || !slices.Equal(header.Base, options.Base) || s.Pin(ctx, header.Chain...) != nil {
		oldEntries = nil
	}
	draft, err := s.NewDraft()
	if err != nil {
		return nil, err
	}
	request := SaveRequest{LiveDir: options.LiveDir, TargetDir: draft.TreeDir, IsUpper: options.IsUpper}
	request.BaseDirs = s.store.ListPaths(options.Base)
	request.IndexedDirs = s.store.ListPaths(header.Chain)
	var result SaveResult
	var newEntries bytes.Buffer
	newEntries.Grow(len(oldEntries) + len(oldEntries)/8) // the new index is usually as large
	call := Call{Operation: OperationSave, Request: request, Result: &result, Stdin: bytes.NewReader(oldEntries), Stdout: &newEntries}
	if err := s.store.Run(ctx, call); err != nil {
		return nil, s.abortDraft(ctx, draft, fmt.Errorf("save %s: %w", options.LiveDir, err))
	}
	if !result.IsIncremental {
		header = indexHeader{IsUpper: options.IsUpper, Base: options.Base, Chain: options.Base}
	}
	if result.IsChanged {
		id := NewID()
		if err := s.commitMeasured(ctx, draft, id, result.Usage); err != nil {
			return nil, err
		}
		header.Chain = slices.Concat(header.Chain, Chain{id})
		header.StoredBytes += result.Usage.AllocatedBytes
	}
	if err := s.compactChain(ctx, &header, result.LiveBytes); err != nil {
		return nil, err
	}
	if options.IndexPath != "" {
		_ = writeIndex(options.IndexPath, header, newEntries.Bytes()) // the old index stays valid for its own chain
	}
	return header.Chain, nil
}

// compactChain merges the saved layers of header once most of their space holds replaced and deleted files, so that
// deleting old snapshots frees it. Then it limits the chain's length.
func (s *Session) compactChain(ctx context.Context, header *indexHeader, liveBytes int64) (err error) {
	if header.StoredBytes > 2*liveBytes+maxCopiedBytes {
		start := CountCommonLayers(header.Base, header.Chain)
		if header.Chain, err = s.Merge(ctx, header.Chain, start); err != nil {
			return err
		}
		header.StoredBytes = liveBytes
	}
	header.Chain, err = s.Flatten(ctx, header.Chain)
	return err
}

// indexHeader is the first line of an index file. The entries that follow it belong to package tree.
type indexHeader struct {
	IsUpper bool  `json:"is_upper"`
	Base    Chain `json:"base"`
	// Chain has the tree that the entries describe.
	Chain Chain `json:"chain"`
	// StoredBytes is the disk space that saves of the live directory occupy in Chain.
	StoredBytes int64 `json:"stored_bytes"`
	// Checksum is the CRC-32 of the entries, which are not flushed to disk.
	Checksum uint32 `json:"checksum"`
}

// readIndex returns no entries if the index at path is missing or damaged.
func readIndex(path string) (header indexHeader, entries []byte) {
	content, _ := os.ReadFile(path)
	line, entries, _ := bytes.Cut(content, []byte("\n"))
	if json.Unmarshal(line, &header) != nil || header.Checksum != crc32.ChecksumIEEE(entries) {
		return indexHeader{}, nil
	}
	return header, entries
}

func writeIndex(path string, header indexHeader, entries []byte) error {
	header.Checksum = crc32.ChecksumIEEE(entries)
	line, _ := json.Marshal(header) // strings and numbers always encode
	tempPath := path + ".partial"
	err := os.WriteFile(tempPath, slices.Concat(line, []byte("\n"), entries), 0o600)
	if err == nil {
		err = os.Rename(tempPath, path)
	}
	if err != nil {
		_ = os.Remove(tempPath)
		return fmt.Errorf("write the index %s: %w", path, err)
	}
	return nil
}
