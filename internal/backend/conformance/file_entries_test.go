package conformance

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
)

func TestFileEntries(t *testing.T) {
	t.Parallel()
	testbed.EachIf(t, isPlainNative, func(t *testing.T, fixture *testbed.Fixture) {
		sandbox := fixture.Open("")
		for name, test := range map[string]func(*testing.T, *berth.Sandbox, berth.Files){
			"describe": testDescribeEntries, "change": testChangeEntries, "watch": testWatchEvents, "overflow": testWatchOverflow,
		} {
			t.Run(name, func(t *testing.T) {
				testbed.Sh(t, sandbox, "mkdir /workspace/"+name+" && cd /workspace/"+name)
				test(t, sandbox, sandbox.Files(berth.FileOptions{}))
			})
		}
	})
}

func testDescribeEntries(t *testing.T, sandbox *berth.Sandbox, files berth.Files) {
	ctx := t.Context()
	owner := testbed.Sh(t, sandbox, "mkdir -p a/b/c locked; echo x >a/file; ln -s a link; ln -s gone broken; chmod 0 locked; id -un")
	defer testbed.Sh(t, sandbox, "chmod 700 locked")
	xattrs := map[string][]byte{"user.kept": []byte("1"), "user.removed": nil}
	_, err := files.SetAttributes(ctx, "a/file", berth.FileAttributes{Xattrs: xattrs})
	testbed.Must(t, err)
	_, err = files.SetAttributes(ctx, "a/file", berth.FileAttributes{RemoveXattrs: []string{"user.removed", "user.absent"}})
	testbed.Must(t, err)
	_, err = files.SetAttributes(ctx, "a", berth.FileAttributes{Xattrs: map[string][]byte{"user.overlay.opaque": []byte("y")}})
	expectError(t, err, berth.ErrInvalid)
	entry, err := files.Describe(ctx, "link/file")
	testbed.Must(t, err)
	testbed.Equal(t, fmt.Sprintf("%s %d %s", entry.Owner, entry.Size, entry.Xattrs), strings.TrimSpace(owner)+" 2 map[user.kept:1]")

	entries, err := files.ListTree(ctx, ".", 2)
	testbed.Must(t, err)
	var lines []string
	for _, entry := range entries {
		line := fmt.Sprint(entry.Path, ",", entry.LinkTarget, ",", entry.ResolvedPath, ",", entry.Unreadable)
		lines = append(lines, strings.ReplaceAll(line, "/workspace/describe/", ""))
	}
	testbed.Equal(t, strings.Join(lines, " "), "a,,,false a/b,,,false a/file,,,false broken,gone,,false link,a,a,false locked,,,true")
	_, err = files.ListTree(ctx, "a/file", 1)
	expectError(t, err, berth.ErrInvalid)
}

func testChangeEntries(t *testing.T, sandbox *berth.Sandbox, files berth.Files) {
	ctx := t.Context()
	for _, expectedAction := range []string{"created", "unchanged"} {
		change, err := files.Mkdir(ctx, "a/b", berth.MkdirOptions{})
		testbed.Must(t, err)
		testbed.Equal(t, change.Action, expectedAction)
	}
	testbed.Sh(t, sandbox, "echo content >a/b/file; chmod 750 a/b/file; ln -s b/file a/link; echo old >/tmp/replaced; ln -s /tmp tmp")
	// /tmp is another file system.
	for _, paths := range [][2]string{
		{"a", "/tmp/new/tree"}, {"/tmp/new/tree", "c"}, {"c", "d"}, {"d/b/file", "/tmp/replaced"}, {"d/link", "/tmp/link"},
	} {
		_, err := files.Move(ctx, paths[0], paths[1])
		testbed.Must(t, err)
	}
	output := testbed.Sh(t, sandbox, "echo $(find . /tmp/new | sort) $(cat /tmp/replaced) $(stat -c %a /tmp/replaced) $(readlink /tmp/link)")
	testbed.Equal(t, strings.TrimSpace(output), ". ./d ./d/b ./tmp /tmp/new content 750 b/file")

	for destination, expected := range map[string]error{"/tmp/new": berth.ErrFileExists, "d/b/inner": berth.ErrInvalid, "": berth.ErrInvalid} {
		_, err := files.Move(ctx, "d", destination)
		expectError(t, err, expected)
	}
	for path, expected := range map[string]error{"d": berth.ErrInvalid, "": berth.ErrInvalid, "gone": berth.ErrNotFound} {
		_, err := files.Remove(ctx, path, berth.RemoveFileOptions{})
		expectError(t, err, expected)
	}
	for _, path := range []string{"d", "tmp/"} {
		_, err := files.Remove(ctx, path, berth.RemoveFileOptions{Recursive: true})
		testbed.Must(t, err)
	}
	testbed.Equal(t, strings.TrimSpace(testbed.Sh(t, sandbox, "ls -A; cat /tmp/replaced")), "content")
}

func testWatchEvents(t *testing.T, sandbox *berth.Sandbox, files berth.Files) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	testbed.Sh(t, sandbox, "mkdir -p root/old outside/inner")
	events := make(chan string, 100)
	ended := make(chan error, 1)
	options := berth.WatchOptions{Recursive: true, OnReady: func() error {
		events <- "ready"
		return nil
	}}
	go func() {
		defer close(events)
		ended <- files.Watch(ctx, "root", options, func(event berth.FileEvent) error {
			events <- string(event.Type) + " " + event.Name
			return nil
		})
	}()
	expectEvents := func(expected ...string) {
		t.Helper()
		for _, event := range expected {
			testbed.Equal(t, <-events, event)
		}
	}
	expectEvents("ready")
	testbed.Must(t, sandbox.WriteFile(ctx, "root/old/file", []byte("1")))
	expectEvents("create old/file", "write old/file")
	testbed.Must(t, sandbox.WriteFile(ctx, "root/old/file", []byte("2")))
	expectEvents("write old/file")
	testbed.Sh(t, sandbox, "mv outside root/new")
	expectEvents("create new", "create new/inner")
	testbed.Sh(t, sandbox, "mv root/old/file root/new/inner/; chmod 600 root/new/inner/file; mv root/new outside; rm -r outside root")
	expectEvents("rename old/file", "create new/inner/file", "chmod new/inner/file", "rename new", "remove old", "remove .")
	testbed.Must(t, <-ended)
}

func testWatchOverflow(t *testing.T, sandbox *berth.Sandbox, files berth.Files) {
	ctx := t.Context()
	id, err := files.CreateWatch(ctx, ".", berth.WatchOptions{})
	testbed.Must(t, err)
	// The kernel's queue and the guest's hold 16,384 events each.
	testbed.Sh(t, sandbox, "(exec 3>a 4>b; for ((i = 0; i < 17000; i++)); do echo >&3; echo >&4; done)")
	testbed.WaitUntil(t, "the watch reports the overflow", func() bool {
		events, err := files.PollWatch(ctx, id)
		testbed.Must(t, err)
		return slices.ContainsFunc(events, func(event berth.FileEvent) bool { return event.Type == berth.FileEventsLost })
	})
	testbed.WaitUntil(t, "the watch continues", func() bool {
		testbed.Sh(t, sandbox, "echo >later")
		events, err := files.PollWatch(ctx, id)
		testbed.Must(t, err)
		return slices.ContainsFunc(events, func(event berth.FileEvent) bool { return event.Path == "/workspace/overflow/later" })
	})
	testbed.Must(t, files.RemoveWatch(ctx, id))
	_, err = files.PollWatch(ctx, id)
	expectError(t, err, berth.ErrNotFound)
}
