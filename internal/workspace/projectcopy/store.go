package projectcopy

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/wire/worktree"
	"github.com/berth/berth/internal/workspace/hostgit"
)

// The files of a Store, besides its packs.
const (
	baselineName = "baseline"
	// nextBaselineName is the baseline that an apply in progress ends with. Renaming it commits the apply.
	nextBaselineName = "baseline.next"
	// pendingBaselineName is the baseline that a sync or a branch in progress ends with.
	pendingBaselineName = "baseline.pending"
	journalName         = "journal"
	// stepsName has the journal's steps. It is a file of its own, so that dropping them needs no disk space.
	stepsName = "journal.steps"
)

// baselineFormat is the version of the baselines that this code writes.
const baselineFormat = 1

// Store is the host directory with the baseline of one copy. No file in it is ever modified, so snapshots and forks link to them.
type Store string

// LocateStore returns the store in the directory of a sandbox or a snapshot.
func LocateStore(parentDir string) Store { return Store(filepath.Join(parentDir, "project")) }

func (s Store) getPath(name string) string { return filepath.Join(string(s), name) }

func (s Store) hasFile(name string) bool {
	_, err := os.Lstat(s.getPath(name))
	return err == nil
}

// HasBaseline reports whether the copy was completed.
func (s Store) HasBaseline() bool { return s.hasFile(baselineName) }

// NeedsRecovery reports whether an apply is in progress or was killed.
func (s Store) NeedsRecovery() bool { return s.hasFile(journalName) }

// Remove deletes the store, after undoing an apply that was killed.
func (s Store) Remove() error {
	if err := s.Recover(nil); err != nil {
		return err
	}
	if err := os.Remove(s.getPath(baselineName)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("delete the project's baseline: %w", err)
	}
	return fstree.Remove(string(s))
}

// LinkTo gives destination, which has no files, the same baseline. It does nothing if s has none.
func (s Store) LinkTo(destination Store) error {
	if !s.HasBaseline() {
		return nil
	}
	header, err := s.loadHeader()
	if err != nil {
		return err
	}
	if err := fstree.MakeDir(string(destination)); err != nil {
		return err
	}
	for _, name := range append(header.Packs, baselineName) {
		if err := os.Link(s.getPath(name), destination.getPath(name)); err != nil {
			return fmt.Errorf("link the project's baseline: %w", err)
		}
	}
	return nil
}

// removeUnusedFiles deletes all but the baseline and its packs. What it cannot delete, the next call retries.
func (s Store) removeUnusedFiles() {
	header, err := s.loadHeader()
	if s.NeedsRecovery() || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return
	}
	entries, _ := os.ReadDir(string(s))
	for _, entry := range entries {
		if name := entry.Name(); name != baselineName && !slices.Contains(header.Packs, name) {
			_ = os.RemoveAll(s.getPath(name))
		}
	}
	_ = os.Remove(string(s)) // only if it is empty
}

// baseline is the last version of each file that the host and the sandbox had in common.
// Its file is a line of JSON, and then a worktree entry and a location for each file.
type baseline struct {
	baselineHeader
	files map[string]*baselineFile
	// packs are those of baselineHeader.Packs, as loaded.
	packs []*pack
}

type baselineHeader struct {
	Format int      `json:"format"`
	Packs  []string `json:"packs"`
	// FileCount is the initial capacity of baseline.files.
	FileCount int `json:"file_count"`
	// Heads holds the HEAD that the copy of each repository was last given, by the prefix of the repository's paths.
	Heads map[string]hostgit.Head `json:"heads,omitempty"`
	// RefDigests identifies the host's refs at the last sync of each repository, by the same prefix.
	RefDigests map[string]string `json:"ref_digests,omitempty"`
	// Configs holds the git configuration that the copy of each repository was last given, by the same prefix.
	Configs map[string][]byte `json:"configs,omitempty"`
	// GitDirs lists the git directories inside the project that are not named .git.
	GitDirs []string `json:"git_dirs,omitempty"`
	// Branches holds the commit at which ApplyBranch last left each branch.
	Branches map[string]string `json:"branches,omitempty"`
	// BranchDigest identifies the changes that ApplyBranch last saved, if it saved them all.
	BranchDigest string `json:"branch_digest,omitempty"`
	// BranchCommit is the commit that has those changes.
	BranchCommit string `json:"branch_commit,omitempty"`
	// AppliedPaths lists the paths whose changes Apply has moved into the baseline.
	AppliedPaths [][]byte `json:"applied_paths,omitempty"`
}

// baselineFile is a version with the stamps of the files that are known to equal it. Either may be zero.
type baselineFile struct {
	version
	hostStamp, guestStamp worktree.Stamp
}

func (b *baseline) getVersion(name string) version {
	if file := b.files[name]; file != nil {
		return file.version
	}
	return version{}
}

// setFile stores file, or deletes name if file is absent.
func (b *baseline) setFile(name string, file baselineFile) {
	if file.isFile() {
		b.files[name] = &file
	} else {
		delete(b.files, name)
	}
}

// adoptListing records the repositories of listing that the baseline does not know yet.
func (b *baseline) adoptListing(listing *listing) {
	b.GitDirs = listing.gitDirs
	if b.Heads == nil {
		b.Heads = map[string]hostgit.Head{}
	}
	for _, repository := range listing.repositories {
		if _, isKnown := b.Heads[repository.prefix]; !isKnown {
			b.Heads[repository.prefix] = repository.head
		}
	}
}

// readBaselineFile calls readBody, if it is set, with the input that follows the header.
func (s Store) readBaselineFile(header *baselineHeader, readBody func(*bufio.Reader) error) error {
	file, err := os.Open(s.getPath(baselineName))
	if err != nil {
		return fmt.Errorf("read the project's baseline: %w", err)
	}
	defer func() { _ = file.Close() }()
	input := bufio.NewReaderSize(file, 64<<10)
	line, err := input.ReadBytes('\n')
	if err == nil {
		err = json.Unmarshal(line, header)
	}
	if header.Format > baselineFormat {
		return fmt.Errorf("%s has format %d, which needs a newer Berth", file.Name(), header.Format)
	}
	if err == nil && readBody != nil {
		err = readBody(input)
	}
	if err != nil {
		return fmt.Errorf("the project's baseline %s is damaged: %w", file.Name(), err)
	}
	return nil
}

func (s Store) loadHeader() (header baselineHeader, err error) {
	err = s.readBaselineFile(&header, nil)
	return header, err
}

func (s Store) loadBaseline() (*baseline, error) {
	loaded := &baseline{}
	return loaded, s.readBaselineFile(&loaded.baselineHeader, func(input *bufio.Reader) error {
		loaded.files = make(map[string]*baselineFile, min(max(loaded.FileCount, 0), maxEntryCount))
		for _, name := range loaded.Packs {
			loaded.packs = append(loaded.packs, &pack{path: s.getPath(name)})
		}
		return worktree.ReadEntries(input, func(entry worktree.Entry) (err error) {
			var location [3]int64
			for i := range location {
				if location[i], err = binary.ReadVarint(input); err != nil {
					return err
				}
			}
			if location[0] < 0 || location[0] >= int64(len(loaded.packs)) {
				return fmt.Errorf("%s is in pack %d of %d", entry.Path, location[0], len(loaded.packs))
			}
			stored := version{mode: entry.Mode, size: entry.Size, pack: loaded.packs[location[0]], offset: location[1]}
			hostStamp := worktree.Stamp(location[2]) //nolint:gosec // saveBaseline converted it
			loaded.files[entry.Path] = &baselineFile{version: stored, guestStamp: entry.Stamp, hostStamp: hostStamp}
			return nil
		})
	})
}

// saveBaseline atomically writes the baseline to the store's file of that name.
func (o *operation) saveBaseline(name string) error {
	header := o.baseline.baselineHeader
	header.Format = baselineFormat
	header.Packs = nil
	header.FileCount = len(o.baseline.files)
	var body []byte
	packIndexes := map[*pack]int64{}
	for path, file := range o.baseline.files {
		if _, isListed := packIndexes[file.pack]; !isListed {
			if err := file.pack.flush(); err != nil {
				return err
			}
			packIndexes[file.pack] = int64(len(header.Packs))
			header.Packs = append(header.Packs, filepath.Base(file.pack.path))
		}
		body = worktree.AppendEntry(body, worktree.Entry{Path: path, Mode: file.mode, Size: file.size, Stamp: file.guestStamp})
		for _, field := range [...]int64{packIndexes[file.pack], file.offset, int64(file.hostStamp)} { //nolint:gosec // loading converts it back
			body = binary.AppendVarint(body, field)
		}
	}
	line, err := json.Marshal(header)
	if err != nil {
		return fmt.Errorf("encode the project's baseline: %w", err)
	}
	return o.Store.writeFile(name, slices.Concat(line, []byte("\n"), body))
}

// saveBaselineAfter saves the baseline if action succeeds. It writes the file first, so that a full disk fails before action.
func (o *operation) saveBaselineAfter(action func() error) error {
	if err := o.saveBaseline(pendingBaselineName); err != nil {
		return err
	}
	if err := action(); err != nil {
		return err
	}
	return os.Rename(o.Store.getPath(pendingBaselineName), o.Store.getPath(baselineName))
}

func (s Store) writeFile(name string, content []byte) error {
	tempPath := s.getPath(name + ".temp")
	err := os.WriteFile(tempPath, content, 0o600)
	if err == nil {
		err = os.Rename(tempPath, s.getPath(name))
	}
	if err != nil {
		return fmt.Errorf("save the project's %s: %w", name, err)
	}
	return nil
}
