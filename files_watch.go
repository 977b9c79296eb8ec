package berth

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"github.com/berth/berth/internal/wire"
)

// FileEventType says what happened to a path.
type FileEventType string

// The types of a FileEvent. A rename is FileRenamed for the old path, and FileCreated for the new one.
const (
	FileCreated FileEventType = wire.EventCreate
	FileWritten FileEventType = wire.EventWrite
	FileRemoved FileEventType = wire.EventRemove
	FileRenamed FileEventType = wire.EventRename
	// FileAttributesChanged is a change of the mode, owner, times or extended attributes.
	FileAttributesChanged FileEventType = wire.EventChmod
	// FileEventsLost means that events were dropped, so the directory must be read again. The watch continues.
	FileEventsLost FileEventType = wire.EventOverflow
)

// FileEvent is one change below a watched directory.
type FileEvent struct {
	Type FileEventType `json:"type"`
	// Path is absolute. Name is relative to the watched directory, which is "." itself.
	Path string `json:"path"`
	Name string `json:"name"`
}

func (f Files) newFileEvent(event wire.FileEvent) FileEvent {
	return FileEvent{Type: FileEventType(event.Type), Path: f.maskText(event.Path), Name: f.maskText(event.Name)}
}

// WatchOptions adjust Watch and CreateWatch.
type WatchOptions struct {
	// Recursive also watches subdirectories, present and future, up to 65,536. It follows no symlink.
	// The entries of a new subdirectory are reported as created, and may be reported twice.
	Recursive bool
	// OnReady, if set, is called by Watch once no change can be missed. Its error ends the watch.
	OnReady func() error
}

// Watch calls onEvent for each change in a directory, until ctx ends or onEvent fails. If the directory itself is deleted or moved,
// the last event is FileRemoved for ".", and Watch returns nil. At most 16,384 events are queued, and a user has at most 32 watches.
func (f Files) Watch(ctx context.Context, path string, o WatchOptions, onEvent func(FileEvent) error) error {
	request := wire.WatchRequest{PathRef: f.newPathRef(path), Recursive: o.Recursive}
	return runTransfer(ctx, f.sandbox, wire.WatchDir.WithUser(f.options.User), request, func(call wire.Call[wire.None]) error {
		if err := receiveFirstMessage(call, nil); err != nil {
			return err
		}
		if o.OnReady != nil {
			if err := o.OnReady(); err != nil {
				return err
			}
		}
		data := &resultReader{ctx: ctx, call: call}
		lines := bufio.NewScanner(data)
		lines.Buffer(nil, wire.MaxData)
		for lines.Scan() {
			var event wire.FileEvent
			if err := json.Unmarshal(lines.Bytes(), &event); err != nil {
				return cmp.Or(data.failure, fmt.Errorf("%w: %w", wire.ErrProtocol, err))
			}
			if err := onEvent(f.newFileEvent(event)); err != nil {
				return err
			}
		}
		return lines.Err()
	})
}

// CreateWatch is Watch for a caller that polls. The watch belongs to the sandbox, and queues its events until RemoveWatch
// or the sandbox's stop. Any client with the same FileOptions.User may use its id.
func (f Files) CreateWatch(ctx context.Context, path string, o WatchOptions) (id string, err error) {
	ref, err := callAsUser(ctx, f, wire.CreateWatch, wire.WatchRequest{PathRef: f.newPathRef(path), Recursive: o.Recursive})
	return ref.ID, err
}

// PollWatch returns the events since the last poll, without waiting.
func (f Files) PollWatch(ctx context.Context, id string) (events []FileEvent, err error) {
	queued, err := callAsUser(ctx, f, wire.PollWatch, wire.WatchRef{ID: id})
	for _, event := range queued {
		events = append(events, f.newFileEvent(event))
	}
	return events, err
}

// RemoveWatch ends a watch of CreateWatch.
func (f Files) RemoveWatch(ctx context.Context, id string) error {
	_, err := callAsUser(ctx, f, wire.RemoveWatch, wire.WatchRef{ID: id})
	return err
}
