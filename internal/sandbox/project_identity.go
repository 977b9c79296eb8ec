package sandbox

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/sandbox/store"
	"github.com/berth/berth/internal/wire"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/internal/workspace/hostgit"
	"github.com/berth/berth/internal/workspace/projectcopy"
)

// maxIncludeCount bounds Options.Include, each of whose patterns is matched with every path of the project.
const maxIncludeCount = 1000

// resolveIdentity returns the sandbox that the options select, and the copy that it has or is to be created with, if any.
func (p Profile) resolveIdentity(settings *config.Config, mode Mode) (id store.Identity, project *backend.ProjectCopy, err error) {
	options := p.Options
	if err := options.validateProject(); err != nil {
		return id, nil, err
	}
	if err := wire.CheckVariables("the map of secret values", options.SecretValues); err != nil {
		return id, nil, err
	}
	selector := options.getSelector()
	if id, err = store.ResolveIdentity(selector, settings); err != nil {
		return id, nil, err
	}
	if options.CopyDir {
		startDir := id.Mount
		id = selectRepository(id, selector, settings)
		project = &backend.ProjectCopy{Dir: id.Mount, StartDir: strings.TrimPrefix(startDir[len(id.Mount):], "/"), Include: options.Include}
	}
	var record *store.Record
	if id.Mount != "" {
		record, _ = id.ReadRecord() // a call reports a damaged one, and only then may it matter
	}
	if record.Exists() {
		project = record.Sandbox.Spec.Copy
	}
	if mode == CreateIfMissing {
		err = options.checkProject(id, record, project)
	}
	return id, project, err
}

func (o Options) getSelector() store.Selector {
	return store.Selector{Task: o.Task, Dir: o.Dir, MountDir: o.MountDir, CopyDir: o.CopyDir, NoProject: o.NoProject}
}

func (o Options) validateProject() error {
	switch {
	case o.CopyDir && o.MountDir:
		return wire.Errorf(wire.Invalid, "--copy-cwd cannot be combined with --mount-cwd")
	case o.NoProject && (o.CopyDir || o.MountDir):
		return wire.Errorf(wire.Invalid, "NoProject cannot be combined with CopyDir or MountDir")
	}
	if err := wire.CheckLimit("--include", len(o.Include), maxIncludeCount, "patterns"); err != nil {
		return err
	}
	for _, pattern := range o.Include {
		if err := wire.CheckLimit("a pattern of --include", len(pattern), wire.MaxPath, "bytes"); err != nil {
			return err
		}
		if strings.TrimSpace(pattern) == "" || strings.ContainsAny(pattern, "\n\x00") || slices.Contains(strings.Split(pattern, "/"), "..") {
			return wire.Errorf(wire.Invalid, "--include takes a pattern inside the project, as in .gitignore, and not %.200q", pattern)
		}
	}
	return nil
}

// selectRepository returns the identity of the repository that has id's directory in its working tree, or id if there is none.
// A repository that ignores the directory does not count, nor does one that holds the user's home.
func selectRepository(id store.Identity, selector store.Selector, settings *config.Config) store.Identity {
	hasSandbox := func(id store.Identity) bool {
		_, err := id.ReadExisting()
		return err == nil
	}
	selector.Dir = workspace.FindRepository(id.Mount)
	if selector.Dir == "" || selector.Dir == id.Mount || hasSandbox(id) || !projectcopy.HasRepository(selector.Dir) {
		return id
	}
	repositoryID, err := store.ResolveIdentity(selector, settings)
	if err != nil {
		return id
	}
	relativeDir, _ := filepath.Rel(selector.Dir, id.Mount) // both are absolute
	if _, err := (hostgit.Git{Dir: selector.Dir}).Run(context.Background(), "check-ignore", "--quiet", "--", relativeDir); err == nil {
		return id
	}
	return repositoryID
}

// checkProject rejects options that the selected sandbox would ignore, or that would give one name to two sandboxes.
// record, which may be nil, is id's.
func (o Options) checkProject(id store.Identity, record *store.Record, project *backend.ProjectCopy) error {
	const remedy = "use another --task, or `berth rm` that sandbox"
	switch {
	case record.Exists() && o.CopyDir && project == nil:
		return wire.Errorf(wire.Conflict, "the sandbox of task %.80q has %s mounted, and not a copy; pass --mount-cwd, %s",
			id.Task, id.Mount, remedy)
	case o.MountDir && project != nil:
		return wire.Errorf(wire.Conflict, "the sandbox of task %.80q has a copy of %s, and not a mount; %s", id.Task, id.Mount, remedy)
	}
	if err := o.checkInclude(project); err != nil {
		return err
	}
	if record.Exists() || id.Mount == "" || id.IsDefaultTask() {
		return nil
	}
	projectDir := id.Mount
	id.Mount = ""
	other, _ := id.ReadRecord() // its own calls report a damaged one
	isForkOfProject := func(volume config.Volume) bool {
		return volume.Source == projectDir && volume.Target == backend.Workspace
	}
	if other.Exists() && (project != nil || slices.ContainsFunc(other.Sandbox.Spec.Volumes, isForkOfProject)) {
		return wire.Errorf(wire.Conflict, "the task %.80q already has a sandbox, and --copy-cwd or --mount-cwd would make a second one; "+
			"omit the flag, %s", id.Task, remedy)
	}
	return nil
}

// checkInclude rejects Include patterns that project, which may be nil, was not copied with.
func (o Options) checkInclude(project *backend.ProjectCopy) error {
	switch {
	case len(o.Include) > 0 && project == nil:
		return wire.Errorf(wire.Invalid, "--include needs --copy-cwd")
	case project != nil && !containsAll(project.Include, o.Include):
		return wire.Errorf(wire.Conflict, "the sandbox's copy was made without --include %s; `berth sync --include PATTERN` adds files",
			strings.Join(o.Include, ", "))
	}
	return nil
}

// addInclude returns a copy of project that has the Include patterns too.
func (o Options) addInclude(project backend.ProjectCopy) *backend.ProjectCopy {
	for _, pattern := range o.Include {
		if !slices.Contains(project.Include, pattern) {
			project.Include = append(slices.Clip(project.Include), pattern)
		}
	}
	return &project
}

// applyProjectCopy makes spec that of a sandbox with a copy of the project, instead of a mount.
func applyProjectCopy(spec *backend.Spec, project *backend.ProjectCopy) error {
	spec.Copy = project
	spec.Project = ""
	if spec.HasMountAt(backend.Workspace) {
		return config.Errorf(config.KeyVolumes, "a volume at %s would hide the copy of %s", backend.Workspace, project.Dir)
	}
	return nil
}

// ListCopyTasks lists the tasks that have a copy of the innermost copied project that contains dir. If the default task is
// one of them, it lists only that.
func ListCopyTasks(options Options, dir string) (tasks []string, err error) {
	profile, err := LoadProfile(options)
	if err != nil {
		return nil, err
	}
	records, _ := store.ListRecords(profile.Config) // a damaged record hides no other
	records = slices.DeleteFunc(records, func(record *store.Record) bool {
		return !record.Exists() || record.Sandbox.Private || record.Sandbox.Spec.Copy == nil || !fstree.IsWithin(dir, record.Identity.Mount)
	})
	slices.SortStableFunc(records, func(a, b *store.Record) int { return len(b.Mount) - len(a.Mount) })
	for _, record := range records {
		if record.Identity.Mount != records[0].Identity.Mount {
			break
		}
		if record.Identity.IsDefaultTask() {
			return []string{record.Identity.Task}, nil
		}
		tasks = append(tasks, record.Identity.Task)
	}
	return tasks, nil
}
