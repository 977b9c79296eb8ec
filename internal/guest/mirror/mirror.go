// Package mirror keeps copies of the host's files where they cannot be mounted.
// It replaces and deletes only below paths that it has marked as copies.
package mirror

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/guest/files/journal"
	"github.com/berth/berth/internal/guest/proc"
	"github.com/berth/berth/internal/wire"
)

const (
	// partialPrefix starts the name of a file that is still arriving.
	partialPrefix = ".berth-copy-"
	// displacedSuffix ends the name of what was in a copy's place.
	displacedSuffix = wire.MirrorDisplacedSuffix
)

type service struct {
	gate proc.Gate
	home string
	mu   sync.Mutex
	// temporaryOwners has the mounts of each owner whose copies are deleted when the guest stops.
	temporaryOwners map[string][]string
	// journal records each partial file, so that the next guest deletes it if this one is killed.
	journal *journal.Journal
}

// Register answers the mirror's methods for a guest whose commands have this home.
// The guest calls deleteTemporaryCopies when it stops.
func Register(h wire.Handlers, gate proc.Gate, home, journalDir string) (deleteTemporaryCopies func() error) {
	s := newService(gate, home)
	s.journal = journal.Open(journalDir)
	wire.MirrorCompare.Handle(h, s.compareEntries)
	wire.MirrorWrite.Handle(h, s.writeFiles)
	return s.deleteTemporaryCopies
}

func newService(gate proc.Gate, home string) *service {
	return &service{gate: gate, home: home, temporaryOwners: map[string][]string{}}
}

// deleteTemporaryCopies deletes the copies that were requested with DeleteOnStop.
func (s *service) deleteTemporaryCopies() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for owner, mounts := range s.temporaryOwners {
		err = errors.Join(err, s.releaseTargets(owner, nil, mounts))
	}
	return err
}

func (s *service) resolvePath(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(s.home, path)
}

func (s *service) compareEntries(ctx context.Context, req wire.MirrorRequest, _ *wire.Stream) (needed [][]byte, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if req.DeleteOnStop {
		s.temporaryOwners[req.Owner] = req.Mounts
	}
	err = s.gate.Do(ctx, func() error {
		var targets []string
		for _, target := range req.Targets {
			targets = append(targets, s.resolvePath(target))
		}
		if err := s.releaseTargets(req.Owner, targets, req.Mounts); err != nil {
			return err
		}
		listed := map[string]bool{}
		for _, e := range req.Entries {
			for path := s.resolvePath(string(e.Path)); !listed[path]; path = filepath.Dir(path) {
				listed[path] = true
			}
		}
		for _, target := range targets {
			if err := s.claimTarget(req, target); err != nil {
				return err
			}
			if err := pruneUnlisted(target, listed); err != nil {
				return err
			}
		}
		for _, e := range req.Entries {
			differs, err := ensureEntry(s.resolvePath(string(e.Path)), e)
			if err != nil {
				return err
			}
			if differs {
				needed = append(needed, e.Path)
			}
		}
		return nil
	})
	return needed, err
}

// claimTarget marks a target as a copy, unless something else is there.
func (s *service) claimTarget(req wire.MirrorRequest, target string) error {
	if fstree.IsWithin(s.home, target) {
		return wire.Errorf(wire.Conflict, "a copy at %s would replace the home directory", target)
	}
	sum := fnv.New64a()
	_, _ = sum.Write([]byte(target))
	markerDir := filepath.Join(s.home, wire.MirrorMarkerDir, fmt.Sprintf("%016x", sum.Sum64()))
	markerPath := filepath.Join(markerDir, req.Owner)
	if err := s.removeStaleMarkers(markerDir, target); err != nil {
		return err
	}
	if owners, _ := os.ReadDir(markerDir); len(owners) == 0 && isNonEmpty(target) {
		if _, err := os.Lstat(target + displacedSuffix); !req.Displace || err == nil {
			return wire.Errorf(wire.Conflict, "%s is already there, and Berth replaces only its own copies; move it away", target)
		}
		if err := os.Rename(target, target+displacedSuffix); err != nil {
			return err
		}
		if err := errors.Join(os.MkdirAll(filepath.Dir(markerDir), 0o700), os.WriteFile(markerDir+displacedSuffix, nil, 0o600)); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
		return err
	}
	if recorded, _ := os.ReadFile(markerPath); string(recorded) == target {
		return nil
	}
	if err := os.MkdirAll(markerDir, 0o700); err != nil {
		return err
	}
	return os.WriteFile(markerPath, []byte(target), 0o600)
}

// removeStaleMarkers drops the marks of a copy that ended with an earlier pod or machine.
// The marks are in the home, which is persistent, while the image's own files are back in their place.
func (s *service) removeStaleMarkers(markerDir, target string) error {
	if isMissing(markerDir+displacedSuffix) || !isMissing(target+displacedSuffix) || fstree.IsWithin(target, s.home) {
		return nil
	}
	return errors.Join(os.RemoveAll(markerDir), os.Remove(markerDir+displacedSuffix))
}

func isMissing(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}

func isNonEmpty(path string) bool {
	info, err := os.Lstat(path)
	if err != nil || !info.IsDir() {
		return !errors.Is(err, fs.ErrNotExist)
	}
	entries, err := os.ReadDir(path)
	return err != nil || len(entries) > 0
}

// releaseTargets gives up the owner's other targets, and deletes those that no one else holds.
// What is in a mount is not the copy, so such a target waits until the mount has gone.
func (s *service) releaseTargets(owner string, keep, mounts []string) error {
	all := filepath.Join(s.home, wire.MirrorMarkerDir)
	entries, _ := os.ReadDir(all)
	for _, entry := range entries {
		markerDir := filepath.Join(all, entry.Name())
		recorded, err := os.ReadFile(filepath.Join(markerDir, owner))
		target := string(recorded)
		if err != nil || slices.Contains(keep, target) || slices.ContainsFunc(mounts, func(mount string) bool {
			// A volume that holds a mark holds its copy.
			return fstree.IsWithin(mount, target) || fstree.IsWithin(target, mount) && !fstree.IsWithin(all, mount)
		}) {
			continue
		}
		if err := s.removeStaleMarkers(markerDir, target); err != nil {
			return err
		}
		if owners, _ := os.ReadDir(markerDir); len(owners) == 1 && target != "" {
			if err := pruneUnlisted(target, nil); err != nil {
				return err
			}
			_ = os.Rename(target+displacedSuffix, target)
			_ = os.Remove(markerDir + displacedSuffix) // if there is one
		}
		if err := os.RemoveAll(filepath.Join(markerDir, owner)); err != nil {
			return err
		}
		_ = os.Remove(markerDir) // if it is empty
	}
	return nil
}

// pruneUnlisted deletes what is not listed, except a top directory that is a mount point.
func pruneUnlisted(target string, listed map[string]bool) error {
	return filepath.WalkDir(target, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil || listed[path] || strings.HasPrefix(entry.Name(), partialPrefix):
			return err
		}
		//nolint:gosec // the guest has only the rights of the commands that could race it
		if err := os.RemoveAll(path); err != nil && (path != target || isNonEmpty(path)) {
			return err
		}
		if entry.IsDir() {
			return filepath.SkipDir
		}
		return nil
	})
}

// ensureEntry makes a directory or a link, and reports whether a file must be sent.
func ensureEntry(path string, e wire.MirrorEntry) (differs bool, err error) {
	info, err := os.Lstat(path)
	if err == nil && info.Mode().Type() == e.Mode.Type() {
		switch link, _ := os.Readlink(path); {
		case e.Mode.IsRegular():
			return info.Size() != e.Size || info.ModTime().UnixNano() != e.Time || info.Mode() != getReadOnlyMode(e.Mode), nil
		case link == string(e.Link):
			return false, nil
		}
	}
	if err := os.RemoveAll(path); err != nil {
		return false, err
	}
	switch {
	case e.Mode.IsDir():
		return false, os.Mkdir(path, e.Mode.Perm()|0o700)
	case e.Mode.IsRegular():
		return true, nil
	}
	return false, os.Symlink(string(e.Link), path)
}

func getReadOnlyMode(mode fs.FileMode) fs.FileMode { return mode.Perm()&^0o222 | 0o400 }

func (s *service) writeFiles(ctx context.Context, _ wire.None, stream *wire.Stream) (wire.None, error) {
	for files := tar.NewReader(stream); ; {
		h, err := files.Next()
		if errors.Is(err, io.EOF) {
			return wire.None{}, nil
		}
		if err == nil {
			err = s.replaceFile(ctx, s.resolvePath(h.Name), h, files)
		}
		if err != nil {
			return wire.None{}, err
		}
	}
}

// replaceFile makes a file appear whole or not at all.
func (s *service) replaceFile(ctx context.Context, path string, h *tar.Header, content io.Reader) error {
	var f *os.File
	slot := s.journal.AcquireSlot()
	defer slot.Release()
	err := s.gate.Do(ctx, func() (err error) {
		tempPath := filepath.Join(filepath.Dir(path), partialPrefix+strconv.FormatUint(rand.Uint64(), 36)) //nolint:gosec // only a unique name
		slot.RecordTemp(tempPath, nil)
		f, err = os.OpenFile(tempPath, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		return err
	})
	if err != nil {
		return err
	}
	buf := wire.GetBuffer()
	defer wire.PutBuffer(buf)
	for left := h.Size; left > 0 && err == nil; left -= int64(len(buf)) {
		part := buf[:min(left, int64(len(buf)))]
		if _, err = io.ReadFull(content, part); err == nil {
			err = s.gate.Do(ctx, func() error { _, err := f.Write(part); return err })
		}
	}
	return s.gate.Do(context.WithoutCancel(ctx), func() error {
		err := errors.Join(err, f.Chmod(getReadOnlyMode(h.FileInfo().Mode())), f.Close(), os.Chtimes(f.Name(), time.Time{}, h.ModTime))
		if err == nil {
			err = os.Rename(f.Name(), path)
		}
		if err != nil {
			_ = os.Remove(f.Name())
		}
		return err
	})
}
