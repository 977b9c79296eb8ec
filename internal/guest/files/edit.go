package files

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/berth/berth/internal/guest/environ"
	"github.com/berth/berth/internal/guest/files/patch"
	"github.com/berth/berth/internal/guest/files/text"
	"github.com/berth/berth/internal/wire"
)

const (
	// maxDiff is the length at which a diff is cut.
	maxDiff = 64 << 10
	// maxSections and maxPlanned bound the files that one patch names and holds in memory.
	maxSections, maxPlanned = 1000, 2 * wire.MaxEditFile
)

func (c *call) editFile(req wire.EditRequest) (wire.PatchResult, error) {
	path, err := c.resolvePath(req.PathRef)
	if err != nil {
		return wire.PatchResult{}, err
	}
	return c.planAndApply(req.PathRef, func(p *plan) error {
		return p.updateFile(path, string(req.Path), func(content string) (patch.Outcome, error) {
			out, err := patch.Replace(content, string(req.Old), string(req.New), req.All, p.secrets)
			return out, p.explainMaskMismatch(err, string(req.Old))
		})
	})
}

func (c *call) applyPatch(req wire.PatchRequest) (wire.PatchResult, error) {
	sections, err := patch.Parse(string(req.Text), func(path string) string { return c.readIfText(path, req.Shell) })
	if err != nil {
		return wire.PatchResult{}, err
	}
	if len(sections) > maxSections {
		return wire.PatchResult{}, wire.Errorf(wire.TooLarge, "the patch names %d files, and the limit is %d; split it", len(sections), maxSections)
	}
	return c.planAndApply(req.PathRef, func(p *plan) error {
		for _, s := range sections {
			if err := p.planSection(s, req.Shell); err != nil {
				return fmt.Errorf("no file was changed: %w", p.explainMaskMismatch(err, string(req.Text)))
			}
		}
		return nil
	})
}

// planAndApply plans every step before it applies any.
func (c *call) planAndApply(ref wire.PathRef, fill func(*plan) error) (wire.PatchResult, error) {
	c.commitMu.Lock()
	defer c.commitMu.Unlock()
	p := &plan{call: c, secrets: c.getSecrets(ref), states: map[string]*fileState{}}
	if err := fill(p); err != nil {
		return wire.PatchResult{}, err
	}
	if err := c.ctx.Err(); err != nil {
		return wire.PatchResult{}, err
	}
	p.result.Diff = p.diff.String()
	return p.result, c.applySteps(p.steps)
}

// plan is the steps of a patch, and the files as those steps would leave them.
type plan struct {
	*call
	secrets     *environ.Values
	steps       []step
	states      map[string]*fileState
	loadedBytes int
	result      wire.PatchResult
	diff        strings.Builder
}

// fileState is a file that a step has touched.
type fileState struct {
	isRemoved bool
	// source is where its content is on disk, if that has not been replaced.
	source, content string
}

// canonicalizePath is one name for a file, whichever symlinked directories lead to it.
func canonicalizePath(path string) string {
	if dir, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil {
		return filepath.Join(dir, filepath.Base(path))
	}
	return path
}

// getFileState returns nil for a file that is as the disk has it.
func (p *plan) getFileState(path string) *fileState {
	if len(p.states) == 0 {
		return nil
	}
	return p.states[canonicalizePath(path)]
}

func (p *plan) fileExists(path string) bool {
	if s := p.getFileState(path); s != nil {
		return !s.isRemoved
	}
	_, err := os.Lstat(path)
	return err == nil
}

// readFile gives a file's content, and the path under which its state is kept.
func (p *plan) readFile(path string) (target, content string, err error) {
	target = path
	s := p.getFileState(path)
	if s == nil {
		if target, _, err = followSymlinks(path); err != nil {
			return "", "", err
		}
		s = p.getFileState(target)
	}
	source := target
	switch {
	case s == nil:
	case s.isRemoved:
		return "", "", wire.Errorf(wire.NotFound, "%s was moved or deleted earlier in the patch", path)
	case s.source == "":
		return target, s.content, nil
	default:
		source = s.source
	}
	source, info, err := followSymlinks(source)
	if err == nil && info == nil {
		err = newNotFoundError(path)
	}
	if err == nil {
		content, err = p.loadTextFile(source, info)
	}
	if p.loadedBytes += len(content); p.loadedBytes > maxPlanned {
		err = wire.Errorf(wire.TooLarge, "the patch's files hold over %d bytes; split it", maxPlanned)
	}
	return target, content, err
}

func (p *plan) planSection(s patch.Section, shell string) error {
	path, err := p.resolvePath(wire.PathRef{Path: []byte(s.Path), Shell: shell})
	switch {
	case err != nil:
		return err
	case s.Action == patch.Add:
		return p.addFile(path, s.Path, s.Content)
	case s.Action == patch.Delete:
		return p.removeFile(path, s.Path)
	case len(s.Hunks) > 0:
		err = p.updateFile(path, s.Path, func(content string) (patch.Outcome, error) { return patch.Apply(content, s.Hunks, p.secrets) })
	}
	if err != nil || s.MoveTo == "" {
		return err
	}
	to, err := p.resolvePath(wire.PathRef{Path: []byte(s.MoveTo), Shell: shell})
	if err != nil || to == path {
		return err
	}
	return p.moveFile(path, to, s)
}

func (p *plan) addFile(path, name, content string) error {
	if err := rejectMaskedPath(path, p.secrets); err != nil {
		return err
	}
	if p.fileExists(path) {
		return fmt.Errorf("%w; update it, or delete it first", newExistsError(path))
	}
	return p.appendStep(wire.FileCreated, path, "", name, "", content)
}

func (p *plan) updateFile(path, name string, change func(string) (patch.Outcome, error)) error {
	target, before, err := p.readFile(path)
	if err != nil {
		return err
	}
	out, err := change(before)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	p.result.Replacements += out.Replacements
	p.result.Tolerant = p.result.Tolerant || out.Tolerant
	if out.Content == before {
		p.recordChange(wire.FileUnchanged, target, len(before))
		return nil
	}
	return p.appendStep(wire.FileUpdated, target, name, name, before, out.Content)
}

func (p *plan) appendStep(action, path, oldName, newName, before, after string) error {
	if err := rejectAddedMasks(path, before, after, p.secrets); err != nil {
		return err
	}
	p.steps = append(p.steps, step{action: action, path: path, before: before, after: after})
	p.states[canonicalizePath(path)] = &fileState{content: after}
	p.recordChange(action, path, len(after))
	p.appendDiff(oldName, newName, before, after)
	return nil
}

// checkMovable refuses a directory. A symlink is itself moved or deleted.
func (p *plan) checkMovable(path string) error {
	if !p.fileExists(path) {
		return newNotFoundError(path)
	}
	if info, err := os.Lstat(path); err == nil && info.IsDir() {
		return checkRegular(path, info)
	}
	return nil
}

func (p *plan) removeFile(path, name string) error {
	if err := p.checkMovable(path); err != nil {
		return err
	}
	target, content, err := p.readFile(path)
	if err != nil || target != path {
		content = "" // what is not text is deleted with no diff
	}
	p.steps = append(p.steps, step{action: wire.FileDeleted, path: path})
	p.states[canonicalizePath(path)] = &fileState{isRemoved: true}
	p.recordChange(wire.FileDeleted, path, 0)
	p.appendDiff(name, "", content, "")
	return nil
}

func (p *plan) moveFile(from, to string, s patch.Section) error {
	if err := p.checkMovable(from); err != nil {
		return err
	}
	if err := rejectMaskedPath(to, p.secrets); err != nil {
		return err
	}
	if p.fileExists(to) {
		return fmt.Errorf("%w; delete it first", newExistsError(to))
	}
	moved := p.getFileState(from)
	if moved == nil {
		moved = &fileState{source: from}
	}
	p.steps = append(p.steps, step{action: wire.FileMoved, path: to, from: from})
	p.states[canonicalizePath(to)] = moved
	p.states[canonicalizePath(from)] = &fileState{isRemoved: true}
	if len(s.Hunks) == 0 {
		p.recordChange(wire.FileMoved, to, 0)
	}
	last := &p.result.Files[len(p.result.Files)-1]
	last.Action = wire.FileMoved
	last.Path = []byte(to)
	last.From = []byte(from)
	p.appendDiff(s.Path, s.MoveTo, "", "")
	return nil
}

func (p *plan) recordChange(action, path string, size int) {
	p.result.Files = append(p.result.Files, wire.FileChange{Action: action, Path: []byte(path), Size: int64(size)})
}

// appendDiff adds to the diff. It masks whole files, so no cut or context can split a value.
func (p *plan) appendDiff(oldName, newName, before, after string) {
	before = text.DecodeUTF16(before)
	after = text.DecodeUTF16(after)
	if patch.Diff(&p.diff, maxDiff, oldName, newName, p.secrets.MaskPreservingLines(before), p.secrets.MaskPreservingLines(after)) {
		p.result.DiffCut = true
	}
}

// explainMaskMismatch tells why text that holds a mask was not found.
func (p *plan) explainMaskMismatch(err error, provided string) error {
	for _, mask := range p.secrets.ListMasks() {
		if errors.Is(err, wire.NoMatch) && strings.Contains(provided, mask) {
			return wire.Errorf(wire.Masked, "%s is a mask for a hidden value, so it matches nothing; choose text beside it. %v", mask, err)
		}
	}
	return err
}
