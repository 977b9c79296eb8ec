package projectcopy

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/wire"
	"github.com/berth/berth/internal/wire/worktree"
	"github.com/berth/berth/internal/workspace"
)

// relinkVirtualenvs puts the project's host path, which works on both sides, into the virtualenv scripts among changes.
// It writes them in the sandbox, so that the two sides stay equal, and returns changes with their new versions.
func (o *operation) relinkVirtualenvs(ctx context.Context, changes []change) ([]change, error) {
	if o.Guest.Dir != backend.Workspace {
		return changes, nil
	}
	contents := o.newPack()
	var updates []change
	for _, one := range changes {
		if !one.next.isRegular() || one.next.size > workspace.MaxScriptSize || !workspace.IsVirtualenvScript(one.path) {
			continue
		}
		var script bytes.Buffer
		if err := one.next.writeContent(&script); err != nil {
			return nil, err
		}
		relinked := workspace.RelinkScript(script.Bytes(), o.Source.Dir)
		if relinked == nil || !o.isVirtualenvAtHostPath(ctx, one.path) {
			continue
		}
		next, err := contents.add(worktree.Entry{Path: one.path, Mode: one.next.mode, Size: int64(len(relinked))}, bytes.NewReader(relinked))
		if err != nil {
			return nil, err
		}
		updates = append(updates, change{path: one.path, base: one.next, next: next, stamp: one.stamp})
	}
	if len(updates) == 0 {
		return changes, nil
	}
	if err := o.writeGuestUpdates(ctx, updates); err != nil {
		return nil, fmt.Errorf("write the host path %s into the sandbox's virtualenv: %w", o.Source.Dir, err)
	}
	updatedPaths := listChangedPaths(updates)
	relinkedChanges, err := o.readGuestChanges(ctx, updatedPaths)
	changes = slices.DeleteFunc(changes, func(one change) bool { return slices.Contains(updatedPaths, one.path) })
	changes = append(changes, relinkedChanges...)
	slices.SortFunc(changes, func(a, b change) int { return strings.Compare(a.path, b.path) })
	return changes, err
}

// isVirtualenvAtHostPath reports whether scriptPath is in a virtualenv that the sandbox also has below the project's host path.
func (o *operation) isVirtualenvAtHostPath(ctx context.Context, scriptPath string) bool {
	virtualenv, _, _ := strings.Cut(scriptPath, "/")
	_, err := wire.StatFile.Call(ctx, o.Guest.Conn, wire.PathRef{Path: []byte(o.Source.Dir + "/" + virtualenv + "/pyvenv.cfg")})
	return err == nil
}
