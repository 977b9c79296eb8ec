package projectcopy

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/wire"
	"github.com/berth/berth/internal/workspace/hostgit"
)

// Checkout is a copy of one branch of a repository, and not of its files on disk. It has no baseline, since only commits return.
// As in a clone, the remote origin has the host's branches.
type Checkout struct {
	Repository hostgit.Repository
	Branch     string
	Guest      Guest
	// TempDir is a directory on the host that each call creates and deletes. No two calls may use it at once.
	TempDir string
	// RunInGuest runs a shell command in Guest.Dir, and reports whether it exited with 0.
	RunInGuest func(ctx context.Context, command string) (hasSucceeded bool, err error)
	// Notify is told what the user should know of a call that succeeds.
	Notify func(notice string)
}

func (c Checkout) newOperation() (*operation, error) {
	project := Copy{Source: Source{Dir: c.Repository.Dir}, Store: Store(c.TempDir), Guest: c.Guest, Notify: c.Notify}
	return project.newOperation(&baseline{}), fstree.MakeDir(c.TempDir)
}

// Create replaces the guest's directory with the branch at commit, which is empty for a branch with none. refs are the repository's.
func (c Checkout) Create(ctx context.Context, refs hostgit.Refs, commit string) error {
	operation, err := c.newOperation()
	if err != nil {
		return err
	}
	defer operation.close()
	cloneRefs := map[string]string{}
	for name, id := range refs.IDs {
		if branch, isBranch := strings.CutPrefix(name, hostgit.BranchPrefix); isBranch {
			cloneRefs[originPrefix+branch] = id
		} else if !strings.HasPrefix(name, originPrefix) {
			cloneRefs[name] = id
		}
	}
	head := hostgit.Head{Ref: hostgit.BranchPrefix + c.Branch, Commit: commit}
	for _, local := range []hostgit.Head{refs.Head, head} {
		if local.Ref != "" && local.Commit != "" {
			cloneRefs[local.Ref] = local.Commit
		}
	}
	source := sourceRepository{Repository: c.Repository, head: head, originHeadRef: refs.Head.Ref}
	if c.needsOnlyGit(ctx, commit) {
		// The sandbox's git writes each file once, and leaves an index that is up to date.
		if err := operation.writeCheckout(ctx, source, cloneRefs, false); err != nil {
			return err
		}
		if hasSucceeded, err := c.RunInGuest(ctx, "git read-tree --reset -u HEAD"); hasSucceeded || err != nil {
			return err
		}
	}
	return operation.writeCheckout(ctx, source, cloneRefs, true)
}

// needsOnlyGit reports whether git alone can check commit out in the guest: with no LFS content, submodule or mount to consider.
func (c Checkout) needsOnlyGit(ctx context.Context, commit string) bool {
	_, lfsErr := os.Lstat(filepath.Join(c.Repository.CommonDir, lfsObjectsPrefix))
	if commit == "" || lfsErr == nil || len(c.Guest.Exclude) > 0 {
		return false
	}
	gitlinks, err := listGitlinks(ctx, c.Repository, commit)
	return err == nil && len(gitlinks) == 0
}

// listGitlinks lists the submodules that commit records.
func listGitlinks(ctx context.Context, repository hostgit.Repository, commit string) (gitlinks []indexEntry, err error) {
	output, err := repository.Run(ctx, "ls-tree", "-r", "-d", "-z", commit)
	for _, record := range hostgit.SplitNUL(output) {
		if gitlink, isSubmodule := strings.CutPrefix(record, "160000 commit "); isSubmodule {
			id, name, _ := strings.Cut(gitlink, "\t")
			gitlinks = append(gitlinks, indexEntry{name: name, objectID: id, isSubmodule: true})
		}
	}
	return gitlinks, err
}

// writeCheckout replaces the guest's directory with what listCheckout lists.
func (o *operation) writeCheckout(ctx context.Context, source sourceRepository, refs map[string]string, includesFiles bool) error {
	uploads, err := o.listCheckout(ctx, source, refs, includesFiles)
	if err != nil {
		return err
	}
	uploads = slices.DeleteFunc(uploads, func(file upload) bool { return fstree.IsWithinAny(file.path, o.Guest.Exclude) })
	return o.Guest.writeUploads(ctx, wire.ProjectRequest{Replace: true}, uploads)
}

// listCheckout lists the git directory of source with refs. includesFiles adds the files of its head, and its submodules.
func (o *operation) listCheckout(
	ctx context.Context, source sourceRepository, refs map[string]string, includesFiles bool,
) ([]upload, error) {
	config, err := o.buildConfig(ctx, source)
	if err != nil {
		return nil, err
	}
	texts := gitTexts{
		"HEAD": source.head.Format(), "packed-refs": formatPackedRefs(refs), "config": adaptConfig(config.Config, source),
		"info/exclude": config.Exclude, "info/attributes": config.Attributes,
	}
	if source.prefix == "" {
		texts.addOrigin(refs, cmp.Or(source.originHeadRef, source.head.Ref))
	}
	if err := texts.addTree(source.CommonDir, "shallow"); err != nil {
		return nil, err
	}
	var files []upload
	if includesFiles && source.head.Commit != "" {
		if files, err = o.checkOutFiles(ctx, source, texts); err != nil {
			return nil, err
		}
	}
	gitFiles, err := listGitFiles(source, texts) // after the checkout, which may download objects and LFS content
	return append(files, gitFiles...), err
}

// checkOutFiles checks source's head out in a temporary directory, and lists its files and submodules. It adds the index to texts.
func (o *operation) checkOutFiles(ctx context.Context, source sourceRepository, texts gitTexts) (files []upload, err error) {
	git, indexPath, err := o.newTempWorkTree(source.Repository)
	if err != nil {
		return nil, err
	}
	// The copy has no filter but LFS, so the output of another, such as a decrypted file, would be committed as it is.
	filterKeys, _ := source.Run(ctx, "config", "--null", "--name-only", "--get-regexp", `^filter\..*\.(smudge|process|required)$`)
	var args []string
	for _, key := range hostgit.SplitNUL(filterKeys) {
		if !strings.HasPrefix(key, "filter.lfs.") {
			args = append(args, "-c", key+"=")
		}
	}
	args = append(args, "read-tree", "--reset", "-u", source.head.Commit)
	if _, err := git.WithEnv("GIT_LFS_SKIP_DOWNLOAD_ERRORS=1").Run(ctx, args...); err != nil {
		return nil, err
	}
	entries, err := listIndex(ctx, git)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		files = append(files, upload{path: source.prefix + entry.name, sourceDir: git.Dir, sourceName: entry.name})
		if entry.isSubmodule {
			submoduleFiles, err := o.listSubmodule(ctx, source, entry)
			if err != nil {
				return nil, err
			}
			files = append(files, submoduleFiles...)
		}
	}
	return files, texts.addFile(indexPath, "index")
}

func (o *operation) listSubmodule(ctx context.Context, parent sourceRepository, gitlink indexEntry) ([]upload, error) {
	submodule, isInitialized := parent.OpenSubmodule(ctx, gitlink.name)
	if !isInitialized || !hasCommit(ctx, submodule, gitlink.objectID) {
		o.Notify(fmt.Sprintf("the submodule %s is empty, because %s lacks its commit %.12s; `git submodule update --init` fetches it",
			parent.prefix+gitlink.name, parent.Dir, gitlink.objectID))
		return nil, nil
	}
	refs, err := submodule.ReadRefs(ctx)
	if err != nil {
		return nil, err
	}
	refs.IDs[hostRemotePrefix+"HEAD"] = gitlink.objectID // so that it does not count as unsaved work
	source := sourceRepository{Repository: submodule, prefix: parent.prefix + gitlink.name + "/", head: hostgit.Head{Commit: gitlink.objectID}}
	return o.listCheckout(ctx, source, refs.IDs, true)
}

func hasCommit(ctx context.Context, repository hostgit.Repository, id string) bool {
	commit, _ := repository.ResolveCommit(ctx, id) // after an error it counts as missing
	return commit != ""
}

func formatPackedRefs(refs map[string]string) string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(refs)) {
		text.WriteString(refs[name] + " " + name + "\n")
	}
	return text.String()
}

// adaptConfig drops from a hostgit.SandboxConfig what describes the host's own checkout. At the top, it sets up origin.
func adaptConfig(config string, source sourceRepository) string {
	const originHeader = `[remote "origin"]`
	var text strings.Builder
	var header string
	for line := range strings.Lines(config) {
		key, _, _ := strings.Cut(strings.TrimSpace(line), " = ")
		if strings.HasPrefix(line, "[") {
			header = strings.TrimSpace(line)
		}
		isOriginKey := source.prefix == "" && header == originHeader && slices.Contains([]string{"url", "pushurl", "fetch", "push"}, key)
		if !isOriginKey && key != "sparsecheckout" && key != "refstorage" {
			text.WriteString(line)
		}
	}
	if source.prefix == "" {
		text.WriteString(originConfig)
		text.WriteString("[branch " + hostgit.Quote(strings.TrimPrefix(source.head.Ref, hostgit.BranchPrefix)) + "]\n")
		text.WriteString("\tremote = origin\n\tmerge = " + hostgit.Quote(source.head.Ref) + "\n")
	}
	return text.String()
}
