package envd

import (
	"context"
	"net/url"
	"strconv"
	"strings"

	"connectrpc.com/connect/v2"

	"github.com/berth/berth"
)

type watchRequest struct {
	Path         string `json:"path"`
	Recursive    bool   `json:"recursive"`
	IncludeEntry bool   `json:"includeEntry"`
}

type watchResponse struct {
	Start      *emptyMessage    `json:"start,omitzero"`
	Filesystem *filesystemEvent `json:"filesystem,omitzero"`
	Keepalive  *emptyMessage    `json:"keepalive,omitzero"`
}

type filesystemEvent struct {
	Name  string     `json:"name"`
	Type  string     `json:"type"`
	Entry *entryInfo `json:"entry,omitzero"`
}

// watcherMessage is CreateWatcherResponse, and each request that names a watcher.
type watcherMessage struct {
	WatcherID string `json:"watcherId"`
}

type watcherEventsResponse struct {
	Events []*filesystemEvent `json:"events"`
}

// newFilesystemEvent fails if events were lost, for which E2B has no event type.
func newFilesystemEvent(ctx context.Context, files berth.Files, event berth.FileEvent, includesEntry bool) (*filesystemEvent, error) {
	if event.Type == berth.FileEventsLost {
		return nil, connect.Errorf(connect.CodeDataLoss, "the watch of %s overflowed, and events were lost", event.Path)
	}
	converted := &filesystemEvent{Name: event.Name, Type: "EVENT_TYPE_" + strings.ToUpper(string(event.Type))}
	if includesEntry && event.Type != berth.FileRemoved && event.Type != berth.FileRenamed {
		if entry, err := files.Describe(ctx, event.Path); err == nil { // it may have been deleted since
			converted.Entry = newEntryInfo(entry)
		}
	}
	return converted, nil
}

func (c caller) watchDir(ctx context.Context, request watchRequest, sender *eventSender) error {
	options := berth.WatchOptions{
		Recursive: request.Recursive, OnReady: func() error { return sender.sendEvent(watchResponse{Start: &emptyMessage{}}) },
	}
	return c.withFiles(ctx, func(files fileAccess) error {
		return files.Watch(ctx, files.resolvePath(request.Path), options, func(event berth.FileEvent) error {
			converted, err := newFilesystemEvent(ctx, files.Files, event, request.IncludeEntry)
			if err != nil {
				return err
			}
			return sender.sendEvent(watchResponse{Filesystem: converted})
		})
	})
}

// createWatcher returns an id that holds all that a poll needs, as a URL query.
func (c caller) createWatcher(ctx context.Context, request watchRequest) (response watcherMessage, err error) {
	err = c.withFiles(ctx, func(files fileAccess) error {
		id, err := files.CreateWatch(ctx, files.resolvePath(request.Path), berth.WatchOptions{Recursive: request.Recursive})
		user := c.user
		if files.owner != "" {
			user = rootUser
		}
		response.WatcherID = url.Values{"id": {id}, "user": {user}, "entry": {strconv.FormatBool(request.IncludeEntry)}}.Encode()
		return err
	})
	return response, err
}

// parseWatcherID reverses createWatcher. An id that is malformed names no watch.
func (c caller) parseWatcherID(request watcherMessage) (files berth.Files, id string, includesEntry bool) {
	fields, _ := url.ParseQuery(request.WatcherID)
	return c.Client.Files(berth.FileOptions{User: fields.Get("user")}), fields.Get("id"), fields.Get("entry") == "true"
}

func (c caller) getWatcherEvents(ctx context.Context, request watcherMessage) (response watcherEventsResponse, err error) {
	files, id, includesEntry := c.parseWatcherID(request)
	events, err := files.PollWatch(ctx, id)
	if err != nil {
		return response, err
	}
	for _, event := range events {
		converted, err := newFilesystemEvent(ctx, files, event, includesEntry)
		if err != nil {
			return response, err
		}
		response.Events = append(response.Events, converted)
	}
	return response, nil
}

func (c caller) removeWatcher(ctx context.Context, request watcherMessage) (emptyMessage, error) {
	files, id, _ := c.parseWatcherID(request)
	return emptyMessage{}, files.RemoveWatch(ctx, id)
}
