// Package projectcopy gives a sandbox its own copy of a project, and moves changes between the two.
//
// The host stores the baseline: the last version of each file that both sides had. A side's changes are its differences
// from the baseline, and Apply and Sync merge those into the other side. The guest only lists, reads and writes files, and
// nothing that it sends is trusted. The host never runs git in the copy.
package projectcopy

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/humanize"
	"github.com/berth/berth/internal/wire"
	"github.com/berth/berth/internal/wire/worktree"
)

// Source says what is copied.
type Source struct {
	// Dir is the project: the top of a git working tree, or a plain directory.
	Dir string
	// Include holds the patterns, in the syntax of .gitignore, of ignored files that are copied too.
	Include []string
}

// Copy is one sandbox's copy of a project. The caller must keep other processes from using its Store during a call.
type Copy struct {
	Source Source
	Store  Store
	Guest  Guest
	// Notify is told what the user should know of a call that succeeds.
	Notify func(notice string)
	// ExpectedVersions is berth.ApplyOptions.Versions.
	ExpectedVersions []string
	// WatchdogExecutable is berth.Options.ReapWith.
	WatchdogExecutable string
}

// Create replaces the guest's directory with the project. The store has a baseline only once the copy is complete.
func (c Copy) Create(ctx context.Context) error {
	if err := c.Store.Remove(); err != nil {
		return err
	}
	if err := fstree.MakeDir(string(c.Store)); err != nil {
		return err
	}
	operation := c.newOperation(&baseline{files: map[string]*baselineFile{}})
	defer operation.close()
	if err := operation.createCopy(ctx); err != nil {
		return fmt.Errorf("copy %s into the sandbox: %w", c.Source.Dir, err)
	}
	return nil
}

// IsEmpty reports whether the guest's directory is missing or has no files, as it is once an engine has lost the sandbox's files.
func (c Copy) IsEmpty(ctx context.Context) (bool, error) {
	// Mount points, the shells' working directory and lost+found exist anyway.
	maxEmptyEntries := len(c.Guest.Exclude) + 2
	request := wire.ListRequest{Path: []byte(c.Guest.Dir), Limit: maxEmptyEntries}
	listing, err := wire.ListDir.Call(ctx, c.Guest.Conn, request)
	if errors.Is(err, wire.NotFound) {
		return true, nil
	}
	if err != nil || listing.Total > maxEmptyEntries {
		return false, err
	}
	for _, entry := range listing.Entries {
		if string(entry.Path) == ".git" {
			return false, nil
		}
	}
	c.Guest.Exclude = slices.Concat(c.Guest.Exclude, []string{"lost+found"})
	files, err := c.Guest.scan(ctx, nil, []string{"*"})
	return err == nil && len(files) == 0, nil // a directory that cannot be read may have files
}

// operation is the state of one call on a Copy. It must be closed.
type operation struct {
	Copy
	baseline *baseline
	// packs are those that this operation has created.
	packs []*pack
	// unreadablePaths are those of the sandbox that listGuestChanges has left out.
	unreadablePaths []string
	// omittedWorktrees are the sandbox's own linked worktrees that it has left out.
	omittedWorktrees []string
}

func (c Copy) newOperation(base *baseline) *operation {
	if c.Notify == nil {
		c.Notify = func(string) {}
	}
	return &operation{Copy: c, baseline: base}
}

// beginOperation undoes an apply that was killed, and loads the baseline.
func (c Copy) beginOperation() (*operation, error) {
	if err := c.Store.Recover(c.Notify); err != nil {
		return nil, err
	}
	base, err := c.Store.loadBaseline()
	if errors.Is(err, fs.ErrNotExist) {
		return nil, wire.Errorf(wire.NotFound, "the sandbox has no complete copy of %s; any command in it makes one", c.Source.Dir)
	}
	if err != nil {
		return nil, err
	}
	return c.newOperation(base), nil
}

func (o *operation) close() {
	for _, opened := range append(o.packs, o.baseline.packs...) {
		opened.close()
	}
	o.Store.removeUnusedFiles()
}

// makeTempDir returns a new directory, which close deletes.
func (o *operation) makeTempDir() (string, error) { return os.MkdirTemp(string(o.Store), "temp-") }

func (o *operation) createCopy(ctx context.Context) error {
	listing, err := o.listSource(ctx)
	if err != nil {
		return err
	}
	uploads := listing.files
	for _, repository := range listing.repositories {
		gitFiles, err := o.listGitDir(ctx, repository)
		if err != nil {
			return err
		}
		uploads = append(uploads, gitFiles...)
	}
	contents := o.newPack()
	produce := func(output *bufio.Writer) error {
		return readUploads(uploads, listing.addUnreadable, func(file upload, entry worktree.Entry, content io.Reader) error {
			if err := worktree.WriteEntry(output, entry); err != nil {
				return err
			}
			if file.isGitData || entry.IsDir() {
				_, err := output.ReadFrom(content)
				return err
			}
			stored, err := contents.add(entry, io.TeeReader(content, output))
			o.baseline.files[entry.Path] = &baselineFile{version: stored, hostStamp: entry.Stamp}
			return err
		})
	}
	request := wire.ProjectRequest{Replace: true}
	err = o.Guest.call(ctx, wire.WriteProject, request, produce, func(written worktree.Entry, _ *bufio.Reader) error {
		if file := o.baseline.files[written.Path]; file != nil {
			file.guestStamp = written.Stamp
		}
		return nil
	})
	if err != nil {
		return err
	}
	o.reportUnreadable("on the host", listing.unreadablePaths)
	o.baseline.adoptListing(listing)
	return o.saveBaseline(baselineName)
}

// formatPaths returns the first few paths, and counts the others.
func formatPaths(paths []string) string { return humanize.FormatList("%s", paths, 5) }
