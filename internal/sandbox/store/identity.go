// Package store keeps what the host knows of each sandbox: its identity, its record and its lock.
//
// A sandbox's identity is its state root, profile and task, plus its project if it has one. Its name is a readable slug plus a
// hash of the identity, so any task id is legal and concurrent creators agree. Its directory holds the record, sandbox.json,
// which has the backend, the settings at creation, and the driver's state.
package store

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/wire"
)

const (
	defaultTask   = "default"
	maxTaskLength = 4096
	// PrivateDir holds the directories of a task's private sandboxes, inside the task's own.
	PrivateDir = "private"
)

// ErrNoSandbox means that an identity has no sandbox.
var ErrNoSandbox = errors.New("no such sandbox")

// Identity is what makes a sandbox the same one to every process.
type Identity struct {
	Home config.Home
	// BaseDir holds the directories of the profile's sandboxes.
	BaseDir string
	Task    string
	// Mount is the project under --mount-cwd or --copy-cwd, if any.
	Mount string
	// nonce is set for a private sandbox.
	nonce string
}

// Selector is how a caller names a sandbox.
type Selector struct {
	// Task defaults to BERTH_TASK. A sandbox of the task whose project is Dir or a parent of it comes before one with no project.
	Task string
	// Dir defaults to the current directory.
	Dir string
	// MountDir and CopyDir select the sandbox whose project is Dir, and NoProject the one that has none.
	MountDir, CopyDir, NoProject bool
}

func (s Selector) getTask() string { return cmp.Or(s.Task, config.Getenv("TASK")) }

func (s Selector) isExplicit() bool { return s.MountDir || s.CopyDir }

// excludesProjects reports whether the selector names the sandbox without a project, in any directory.
func (s Selector) excludesProjects(settings *config.Config) bool {
	isMountRefused := !settings.Terminal.MountCwd && settings.Source(config.KeyMountCwd).Layer == config.FromFlag
	return s.NoProject || isMountRefused && s.getTask() != "" && !s.isExplicit()
}

// ResolveIdentity returns the identity that selector names under settings.
func ResolveIdentity(selector Selector, settings *config.Config) (Identity, error) {
	baseDir, err := config.RealPath(settings.SandboxDir())
	if err != nil {
		return Identity{}, config.Errorf("terminal.sandbox_dir", "%w", err)
	}
	task := selector.getTask()
	if err := ValidateTask(task); err != nil {
		return Identity{}, err
	}
	id := Identity{Home: settings.Home, BaseDir: baseDir, Task: cmp.Or(task, defaultTask)}
	isExplicit := selector.isExplicit()
	if selector.excludesProjects(settings) {
		return id, nil
	}
	dir, dirErr := config.RealPath(cmp.Or(selector.Dir, "."))
	if !isExplicit && dirErr == nil { // no sandbox has a deleted directory as its project
		found, record, err := id.findProjectSandbox(dir)
		switch {
		case err != nil || record != nil && record.Sandbox.Spec.Copy != nil:
			return found, err
		case record != nil && !settings.Terminal.MountCwd && (task == "" || !id.hasSandbox()): // in Berth 1.0, a task could have both
			return found, nil
		case record != nil && !settings.Terminal.MountCwd:
			_ = os.WriteFile(found.getShadowMarkerPath(), nil, 0o600) // a call must work on a full disk
		}
	}
	if !isExplicit && !settings.Terminal.MountCwd {
		return id, nil
	}
	verb := "mount"
	if selector.CopyDir {
		verb = "copy"
	}
	if dirErr != nil {
		return id, fmt.Errorf("cannot %s the current directory: %w", verb, dirErr)
	}
	id.Mount = dir
	return id, id.validateProject(verb)
}

// findProjectSandbox returns the task's sandbox whose project is dir or its nearest parent. The record is nil if there is none.
func (id Identity) findProjectSandbox(dir string) (Identity, *Record, error) {
	for id.Mount = dir; id.Mount != "/"; id.Mount = filepath.Dir(id.Mount) {
		if record, err := id.ReadRecord(); err != nil || record.Exists() {
			return id, record, err
		}
	}
	return id, nil, nil
}

func (id Identity) hasSandbox() bool {
	_, err := id.ReadExisting()
	return !errors.Is(err, ErrNoSandbox)
}

// IsDefaultTask reports whether the task is that of a caller who names none.
func (id Identity) IsDefaultTask() bool { return id.Task == defaultTask }

// ValidateTask rejects a task id that a URL or a command line could not hold.
func ValidateTask(task string) error {
	if len(task) > maxTaskLength || strings.ContainsRune(task, 0) {
		return wire.Errorf(wire.Invalid, "the task id %.80q must be at most %d bytes, without NUL", task, maxTaskLength)
	}
	return nil
}

// validateProject keeps the user's credentials and Berth's own state out of a sandbox. verb is "mount" or "copy".
func (id Identity) validateProject(verb string) error {
	if info, err := os.Stat(id.Mount); err != nil || !info.IsDir() {
		return fmt.Errorf("cannot %s %s: %w", verb, id.Mount, cmp.Or(err, fs.ErrInvalid))
	}
	userHome, _ := os.UserHomeDir()
	for _, protected := range []struct{ description, path string }{
		{"your home directory", userHome}, {"BERTH_HOME", id.Home.Root}, {"the sandboxes' directory", id.BaseDir},
	} {
		path, err := config.RealPath(protected.path)
		if protected.path != "" && err == nil && fstree.IsWithin(path, id.Mount) {
			reason := fmt.Sprintf("will not %s %s, because it holds %s; run this in a project's directory", verb, id.Mount, protected.description)
			if verb == "copy" {
				return wire.Errorf(wire.Invalid, "%s", reason)
			}
			return config.Errorf(config.KeyMountCwd, "%s", reason)
		}
	}
	return nil
}

// NewPrivate returns an identity of the same task that no other client has.
func (id Identity) NewPrivate() Identity {
	id.nonce = strings.ToLower(rand.Text()[:8])
	return id
}

// IsPrivate reports whether the identity came from NewPrivate.
func (id Identity) IsPrivate() bool { return id.nonce != "" }

// StorageOwner is the identity that holds the persistent files.
func (id Identity) StorageOwner() Identity {
	id.nonce = ""
	return id
}

// FormatName returns a DNS label that is unique on a machine. With an installation
// id, it is unique on an engine that several machines share.
func (id Identity) FormatName(installation string) string {
	name := "berth-" + id.formatSlug() + "-" + hashParts(installation+id.Home.Root, id.Home.Owner(), id.Task, id.Mount)
	return strings.TrimSuffix(name+"-"+id.nonce, "-")
}

// Dir is the sandbox's directory. Its hash omits a state root that contains it, so that root can be moved.
func (id Identity) Dir() string {
	root := id.Home.Root
	if fstree.IsWithin(id.BaseDir, root) {
		root = ""
	}
	dir := filepath.Join(id.BaseDir, id.formatSlug()+"-"+hashParts(root, id.Task, id.Mount))
	if id.IsPrivate() {
		dir = filepath.Join(dir, PrivateDir, id.nonce)
	}
	return dir
}

// NotFoundError is ErrNoSandbox for one task.
type NotFoundError struct{ Task string }

func (e *NotFoundError) Error() string {
	return fmt.Sprintf("%v for task %.80q; `berth ls` lists them, and `berth create` makes one", ErrNoSandbox, e.Task)
}

func (e *NotFoundError) Unwrap() error { return ErrNoSandbox }

// NewNotFoundError returns ErrNoSandbox with the task and the next step.
func (id Identity) NewNotFoundError() error { return &NotFoundError{Task: id.Task} }

// formatSlug returns the readable part of names.
func (id Identity) formatSlug() string {
	const maxSlugLength = 20
	text := id.Task
	if id.Mount != "" && id.Task == defaultTask {
		text = filepath.Base(id.Mount)
	}
	words := strings.FieldsFunc(strings.ToLower(text), func(c rune) bool { return (c < 'a' || c > 'z') && (c < '0' || c > '9') })
	slug := strings.Join(words, "-")
	return cmp.Or(strings.TrimSuffix(slug[:min(len(slug), maxSlugLength)], "-"), "task")
}

func hashParts(parts ...string) string {
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(nil, "%+q", parts)))
}
