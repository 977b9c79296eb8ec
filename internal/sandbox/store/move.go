package store

import (
	"fmt"
	"os"
	"strconv"
)

// MoveTo saves the record, and renames its directory to that of id. It needs the lock, and the record must not be used afterwards.
func (r *Record) MoveTo(id Identity) error {
	r.Task = []byte(id.Task)
	if err := r.Save(); err != nil {
		return err
	}
	if err := os.MkdirAll(id.BaseDir, 0o700); err != nil {
		return fmt.Errorf("create the profile's directory of sandboxes: %w", err)
	}
	if err := id.addDeadline(r.Expiry.Deadline); err != nil {
		return err
	}
	_ = os.Remove(id.Dir()) // an empty one would make the rename fail
	if err := os.Rename(r.Sandbox.Dir, id.Dir()); err != nil {
		return fmt.Errorf("move the sandbox's directory: %w", err)
	}
	r.Identity.removeDeadline(r.Expiry.Deadline)
	return nil
}

// getKeptIdentity returns the identity of the task TASK.kept-number.
func (id Identity) getKeptIdentity(number int) Identity {
	const maxPrefixLength = maxTaskLength - 16
	id.Task = id.Task[:min(len(id.Task), maxPrefixLength)] + ".kept-" + strconv.Itoa(number)
	return id.StorageOwner()
}

func (id Identity) hasDirectory() bool { return isPresent(id.Dir()) }

// FindFreeKeptIdentity returns the first unused identity to which the files of a removed sandbox can move, when a fork takes its task.
func (id Identity) FindFreeKeptIdentity() Identity {
	number := 1
	for id.getKeptIdentity(number).hasDirectory() {
		number++
	}
	return id.getKeptIdentity(number)
}

// PinUniqueNames gives a new record names of its own if the files of TASK.kept-1 may have the default ones in an engine.
// Only the first files to move can have those, since every later sandbox of the task has been through this.
func (r *Record) PinUniqueNames() {
	if r.Identity.IsPrivate() || r.Pinned.StorageOwner != "" || !r.Identity.getKeptIdentity(1).hasDirectory() {
		return
	}
	r.Pinned.Name = r.Identity.FormatName(r.Sandbox.Installation + r.Sandbox.InstanceID)
	r.Pinned.StorageOwner = r.Pinned.Name
	r.Bind(r.Identity)
}
