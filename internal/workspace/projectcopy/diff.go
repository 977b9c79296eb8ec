package projectcopy

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/berth/berth/internal/workspace/hostgit"
)

// The values of Change.Status.
const (
	Added    = "added"
	Modified = "modified"
	Deleted  = "deleted"
	Renamed  = "renamed"
)

// Change is berth.ProjectChange, which documents it.
type Change struct {
	Path         string `json:"path"`
	OldPath      string `json:"old_path,omitempty"`
	Status       string `json:"status"`
	AddedLines   int    `json:"added_lines"`
	DeletedLines int    `json:"deleted_lines"`
	Binary       bool   `json:"binary,omitempty"`
	Warning      string `json:"warning,omitempty"`
	Version      string `json:"version,omitempty"`
}

// Diff describes the sandbox's changes below paths, or all of them. Unless patch is nil, it writes them there in git's format.
func (c Copy) Diff(ctx context.Context, paths []string, patch io.Writer) ([]Change, error) {
	operation, err := c.beginOperation()
	if err != nil {
		return nil, err
	}
	defer operation.close()
	changes, err := operation.listGuestChanges(ctx, paths)
	if err != nil {
		return nil, err
	}
	described, err := operation.describeChanges(ctx, changes, patch)
	if err != nil {
		return nil, err
	}
	return described, addVersions(described, changes)
}

// describeChanges is compareVersions with warnings.
func (o *operation) describeChanges(ctx context.Context, changes []change, patch io.Writer) ([]Change, error) {
	if len(changes) == 0 {
		return []Change{}, nil
	}
	described, err := o.compareVersions(ctx, changes, patch)
	nextVersions := map[string]version{}
	for _, one := range changes {
		nextVersions[one.path] = one.next
	}
	o.addWarnings(ctx, described, nextVersions)
	return described, err
}

// addWarnings sets Warning in described. nextVersions must have the symbolic links among them.
func (o *operation) addWarnings(ctx context.Context, described []Change, nextVersions map[string]version) {
	findWarning := o.newWarningFinder(ctx)
	for i, one := range described {
		described[i].Warning = findWarning(one.Path, nextVersions[one.Path])
		if described[i].Warning == "" && one.OldPath != "" {
			described[i].Warning = findWarning(one.OldPath, version{})
		}
	}
}

// compareVersions has git compare the two sides of changes, as two commits of a temporary repository.
func (o *operation) compareVersions(ctx context.Context, changes []change, patch io.Writer) ([]Change, error) {
	scratch, err := o.newScratchRepository("sha1")
	if err != nil {
		return nil, err
	}
	if err := importChanges(ctx, scratch, changes); err != nil {
		return nil, err
	}
	output, err := os.Create(filepath.Join(scratch.Dir, "output")) //nolint:gosec // it is in the store
	if err != nil {
		return nil, fmt.Errorf("store the diff: %w", err)
	}
	defer func() { _ = output.Close() }()
	if err := scratch.Stream(ctx, nil, output, listDiffArgs("refs/heads/base", "refs/heads/next", patch != nil)...); err != nil {
		return nil, err
	}
	if _, err := output.Seek(0, io.SeekStart); err != nil {
		return nil, fmt.Errorf("read the diff: %w", err)
	}
	input := bufio.NewReader(output)
	described, err := parseDiffSummary(input)
	if err == nil && patch != nil {
		_, err = io.Copy(patch, input)
	}
	return described, err
}

// listDiffArgs returns git's arguments for the output that parseDiffSummary reads.
func listDiffArgs(base, tip string, includesPatch bool) []string {
	args := []string{"diff-tree", "-r", "-z", "--raw", "--numstat", "--find-renames", "-l5000", "--ignore-submodules=none"}
	if includesPatch {
		args = append(args, "--patch", "--binary")
	}
	return append(args, base, tip)
}

// importChanges creates the branches base and next.
func importChanges(ctx context.Context, scratch hostgit.Git, changes []change) error {
	var stream []io.Reader
	addText := func(format string, args ...any) {
		stream = append(stream, strings.NewReader(fmt.Sprintf(format, args...)))
	}
	for _, branch := range []string{"base", "next"} {
		addText("commit refs/heads/%s\ncommitter Berth <> 0 +0000\ndata 0\n", branch)
		for _, one := range changes {
			file := one.next
			if branch == "base" {
				file = one.base
			}
			if file.isFile() {
				addText("M %o inline %s\ndata %d\n", normalizeMode(file.mode), hostgit.Quote(one.path), file.size)
				stream = append(stream, file.openContent())
			}
		}
		addText("\n")
	}
	// MultiReader's own WriteTo would make a system call for each part.
	input := bufio.NewReaderSize(struct{ io.Reader }{io.MultiReader(stream...)}, bufferSize)
	return scratch.Stream(ctx, input, nil, "fast-import", "--quiet", "--depth=0")
}

// parseDiffSummary reads the output of --raw and --numstat under -z, up to the patch.
func parseDiffSummary(input *bufio.Reader) (changes []Change, err error) {
	readField := func() string {
		field, readErr := input.ReadString(0)
		if readErr != nil && !errors.Is(readErr, io.EOF) {
			err = fmt.Errorf("read the diff: %w", readErr)
		}
		return strings.TrimSuffix(field, "\x00")
	}
	field := readField()
	for ; strings.HasPrefix(field, ":"); field = readField() {
		one := Change{Path: readField(), Status: Modified}
		switch _, status, _ := strings.CutLast(field, " "); status[0] {
		case 'A':
			one.Status = Added
		case 'D':
			one.Status = Deleted
		case 'R':
			one.Status = Renamed
			one.OldPath = one.Path
			one.Path = readField()
		}
		changes = append(changes, one)
	}
	for i := range changes {
		addedLines, rest, _ := strings.Cut(field, "\t")
		deletedLines, _, _ := strings.Cut(rest, "\t")
		changes[i].Binary = addedLines == "-"
		changes[i].AddedLines, _ = strconv.Atoi(addedLines)
		changes[i].DeletedLines, _ = strconv.Atoi(deletedLines)
		if changes[i].Status == Renamed { // both paths follow
			readField()
			readField()
		}
		field = readField() // after the last one, the empty field in front of the patch
	}
	return changes, err
}
