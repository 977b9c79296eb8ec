package projectcopy

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/berth/berth/internal/wire/worktree"
	"github.com/berth/berth/internal/workspace/hostgit"
)

// DiffCommits is Copy.Diff for two commits of the user's repository. An empty base stands for no files.
func DiffCommits(ctx context.Context, repository hostgit.Repository, base, tip string, patch io.Writer) (changes []Change, err error) {
	if base == "" {
		if base, err = repository.Run(ctx, "hash-object", "-t", "tree", "--stdin"); err != nil {
			return nil, err
		}
	}
	var output bytes.Buffer
	if err := repository.Stream(ctx, nil, &output, listDiffArgs(base, tip, patch != nil)...); err != nil {
		return nil, err
	}
	input := bufio.NewReader(&output)
	if changes, err = parseDiffSummary(input); err != nil || len(changes) == 0 {
		return []Change{}, err
	}
	if patch != nil {
		if _, err := io.Copy(patch, input); err != nil {
			return nil, fmt.Errorf("write the patch: %w", err)
		}
	}
	return changes, addCommitWarnings(ctx, repository, base, tip, changes)
}

// addCommitWarnings sets Warning in the changes from base to tip.
func addCommitWarnings(ctx context.Context, repository hostgit.Repository, base, tip string, changes []Change) error {
	tempDir, err := os.MkdirTemp("", "berth-diff-")
	if err != nil {
		return fmt.Errorf("create a temporary directory: %w", err)
	}
	header := baselineHeader{Heads: map[string]hostgit.Head{"": {Commit: base}}}
	operation := Copy{Source: Source{Dir: repository.Dir}, Store: Store(tempDir)}.newOperation(&baseline{baselineHeader: header})
	defer operation.close()
	output, err := repository.Run(ctx, "diff-tree", "-r", "-z", "--raw", "--no-renames", base, tip)
	if err != nil {
		return err
	}
	linkTargets := operation.newPack()
	links := map[string]version{}
	for records := hostgit.SplitNUL(output); len(records) >= 2; records = records[2:] {
		fields := strings.Fields(records[0]) // :oldMode newMode oldID newID status
		if fields[1] != "120000" {
			continue
		}
		target, err := repository.Run(ctx, "cat-file", "blob", fields[3])
		if err != nil {
			return err
		}
		entry := worktree.Entry{Path: records[1], Mode: worktree.TypeSymlink | 0o777, Size: int64(len(target))}
		if links[entry.Path], err = linkTargets.add(entry, strings.NewReader(target)); err != nil {
			return err
		}
	}
	operation.addWarnings(ctx, changes, links)
	return nil
}
