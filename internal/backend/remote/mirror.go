package remote

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backend/statemask"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/shellword"
	"github.com/berth/berth/internal/wire"
)

const (
	// maxEntries bounds the files and directories that are copied to one sandbox.
	maxEntries = 50_000
	// More than smallTree entries are looked at once in rescanAfter, and not before every call.
	smallTree   = 256
	rescanAfter = time.Second
)

// Mirror copies a sandbox's credential files and read-only volumes to it when
// they change. Embedded in a backend, it implements backend.Syncer.
type Mirror struct {
	// SharedHome is for a machine where sandboxes share a real user's home.
	// Nothing there is moved to make space for a copy.
	SharedHome bool
	// DeleteOnStop is for a volume that outlasts the sandbox, and must not keep its credentials.
	DeleteOnStop bool

	mu sync.Mutex
	// conn has been sent the listing that was made at scanned.
	conn         *wire.Conn
	sentEntries  []wire.MirrorEntry
	lastScanTime time.Time
}

// Sync implements backend.Syncer.
func (m *Mirror) Sync(ctx context.Context, s *backend.Sandbox, conn *wire.Conn) error {
	volumes := listCopiedVolumes(s.Spec)
	if len(volumes) == 0 && m.SharedHome { // EraseCopies has seen to earlier ones
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.conn == conn && len(m.sentEntries) > smallTree && time.Since(m.lastScanTime) < rescanAfter {
		return nil
	}
	l := listing{sources: map[string]string{}}
	req := wire.MirrorRequest{Owner: s.StorageOwner, Displace: !m.SharedHome, Mounts: listNamedVolumeTargets(s.Spec)}
	req.DeleteOnStop = m.DeleteOnStop && !s.Private // a task's private sandboxes use the same copies
	if m.SharedHome {
		req.Owner = s.InstanceID
	}
	for _, v := range volumes {
		req.Targets = append(req.Targets, v.Target)
	}
	var stateDirs []string
	if len(s.Spec.Volumes) > 0 {
		stateDirs = statemask.GetStateDirs(s.Home, filepath.Dir(s.PersistentDir))
	}
	if err := statemask.CheckVolumes(s.Spec.Volumes, stateDirs); err != nil {
		return err
	}
	for _, v := range volumes {
		omitted := slices.Clone(req.Targets)
		for _, mount := range statemask.PlanMounts(v, stateDirs) {
			if mount.Source == "" {
				omitted = append(omitted, mount.Target)
			}
		}
		if err := l.add(v.Source, v.Target, os.Stat, omitted); err != nil {
			return wrapCopyError(err)
		}
	}
	req.Entries = l.entries
	if m.conn != conn || !slices.EqualFunc(l.entries, m.sentEntries, isSameEntry) {
		needed, err := wire.MirrorCompare.Call(ctx, conn, req)
		if err == nil && len(needed) > 0 {
			err = l.send(ctx, conn, needed)
		}
		if err != nil {
			return wrapCopyError(err)
		}
	}
	m.conn = conn
	m.sentEntries = l.entries
	m.lastScanTime = time.Now()
	return nil
}

// EraseCopies is a script that deletes the copies that only this sandbox holds
// in a shared home. Its guest must have stopped.
func EraseCopies(s *backend.Sandbox) string {
	return fmt.Sprintf(`for mark in "$HOME"/%s/*/%s; do if [ -f "$mark" ]; then copy=$(cat "$mark"); rm -f "$mark"; `+
		`if rmdir "${mark%%/*}" 2>/dev/null; then rm -rf "$copy" || :; fi; fi; done`, wire.MirrorMarkerDir, shellword.Quote(s.InstanceID))
}

func wrapCopyError(err error) error {
	return fmt.Errorf("cannot copy credential_files and docker_volumes to the sandbox: %w", err)
}

// listCopiedVolumes lists what is to be copied, outer targets first.
func listCopiedVolumes(spec backend.Spec) []config.Volume {
	volumes := slices.Concat(slices.DeleteFunc(slices.Clone(spec.Volumes), config.Volume.IsNamed), spec.Credentials)
	slices.SortFunc(volumes, func(a, b config.Volume) int { return cmp.Compare(a.Target, b.Target) })
	return volumes
}

func isSameEntry(a, b wire.MirrorEntry) bool {
	return bytes.Equal(a.Path, b.Path) && a.Mode == b.Mode && a.Size == b.Size && a.Time == b.Time && bytes.Equal(a.Link, b.Link)
}

type listing struct {
	entries []wire.MirrorEntry
	// sources are the regular files on the host, by their paths in the sandbox.
	sources map[string]string
}

// add lists a tree. As in a mount, links below its top stay links, and the
// other targets hide what it has at their paths.
func (l *listing) add(source, target string, stat func(string) (fs.FileInfo, error), targets []string) error {
	info, err := stat(source)
	if err != nil {
		return ignoreNotFound(err)
	}
	if len(l.entries) >= maxEntries {
		return fmt.Errorf("the sources contain more than %d files; use `berth cp` for large trees", maxEntries)
	}
	e := wire.MirrorEntry{Path: []byte(target), Mode: info.Mode()}
	switch {
	case info.Mode().IsRegular():
		e.Size = info.Size()
		e.Time = info.ModTime().UnixNano()
		l.sources[target] = source
	case info.Mode().Type() == fs.ModeSymlink:
		link, err := os.Readlink(source)
		e.Link = []byte(link)
		if err != nil {
			return ignoreNotFound(err)
		}
	case !info.IsDir():
		return nil // sockets, pipes and devices do not travel
	}
	l.entries = append(l.entries, e)
	if !info.IsDir() {
		return nil
	}
	children, err := os.ReadDir(source)
	for _, child := range children {
		if inner := path.Join(target, child.Name()); err == nil && !slices.Contains(targets, inner) {
			err = l.add(filepath.Join(source, child.Name()), inner, os.Lstat, targets)
		}
	}
	return ignoreNotFound(err)
}

func ignoreNotFound(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// send writes the needed files in one stream. The guest can ask only for those that were listed.
func (l *listing) send(ctx context.Context, conn *wire.Conn, needed [][]byte) error {
	r, w := io.Pipe()
	defer func() { _ = r.Close() }()
	go func() {
		buffered := bufio.NewWriterSize(w, wire.MaxData)
		archive := tar.NewWriter(buffered)
		for _, target := range needed {
			if source, listed := l.sources[string(target)]; listed {
				if err := packFile(archive, source, string(target)); err != nil {
					_ = w.CloseWithError(err)
					return
				}
			}
		}
		_ = w.CloseWithError(errors.Join(archive.Close(), buffered.Flush()))
	}()
	_, err := wire.MirrorWrite.Stream(ctx, conn, wire.None{}, wire.IO{Stdin: r})
	return err
}

func packFile(archive *tar.Writer, source, target string) error {
	f, err := os.Open(source)
	if err != nil {
		return ignoreNotFound(err)
	}
	defer func() { _ = f.Close() }()
	info, err := f.Stat()
	if err == nil {
		err = archive.WriteHeader(&tar.Header{Name: target, Mode: int64(info.Mode().Perm()), Size: info.Size(), ModTime: info.ModTime(), Format: tar.FormatPAX})
	}
	if err == nil {
		_, err = io.CopyN(archive, f, info.Size())
	}
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("%s shrank while it was read; try again", source)
	}
	return err
}
