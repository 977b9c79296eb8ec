package conformance

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/sandbox/maintenance"
	"github.com/berth/berth/internal/testbed"
)

func TestSnapshotsAndForks(t *testing.T) {
	t.Parallel()
	testbed.EachIf(t, supportsParking, func(t *testing.T, fixture *testbed.Fixture) {
		const secret = "forwarded-s3cret"
		mounted := fixture.Write("data/file", "before\n")
		fixture.Write(filepath.Join(fixture.Home, ".env"), "TOKEN="+secret+"\n")
		fixture.Set("docker_forward_env", `["TOKEN"]`)
		fixture.OK("create", "--volume", filepath.Dir(mounted)+":/workspace/data", "--env", "STORED=yes")
		sandbox, ctx := fixture.Open(""), t.Context()
		const describe = `stat -c '%n %a %h %Y %F' /workspace/tree/*; f; echo $URL`
		testbed.Sh(t, sandbox, `mkdir tree; touch -d 2001-02-03 tree/a; chmod 751 tree/a; ln tree/a tree/b; mkdir -m 555 tree/c; touch -d 2001-02-03 tree/c
			rm -f ~/.bashrc; f() { echo function; }; URL=https://$TOKEN@host; sleep 600 & echo $! >/tmp/pid; `+formatSeedCommand(fixture, "saved"))
		described := testbed.Sh(t, sandbox, describe)

		saved, err := sandbox.Snapshot(ctx, "one")
		testbed.Must(t, err)
		testbed.Equal(t, testbed.Sh(t, sandbox, buildCountAliveScript("/tmp/pid")), "1\n")
		for name, expected := range map[string]error{"one": berth.ErrExists, "../x": berth.ErrInvalid, "": berth.ErrInvalid} {
			if _, err := sandbox.Snapshot(ctx, name); !errors.Is(err, expected) {
				t.Errorf("saving %q: %v", name, err)
			}
		}
		if all, err := sandbox.Snapshots(ctx); err != nil || len(all) != 1 || all[0] != saved {
			t.Errorf("listed: %+v, %v", all, err)
		}
		snapshotFiles := os.DirFS(filepath.Join(inspectSandbox(t, sandbox).Dir, "snapshots"))
		testbed.Must(t, fs.WalkDir(snapshotFiles, ".", func(path string, _ fs.DirEntry, err error) error {
			if data, _ := fs.ReadFile(snapshotFiles, path); bytes.Contains(data, []byte(secret)) || bytes.Contains(data, []byte("before")) {
				t.Errorf("%s holds a secret or a mounted file", path)
			}
			return err
		}))

		testbed.Sh(t, sandbox, `echo after >/workspace/data/file; touch /workspace/later; `+formatSeedCommand(fixture, "later"))
		fork, err := sandbox.Fork(ctx, "fork", berth.ForkOptions{})
		testbed.Must(t, err)
		defer func() { testbed.Must(t, fork.Close()) }()
		testbed.Equal(t, runWithNotice(t, fork, showAll(fixture), "read-only", "/workspace/data"), repeatFiveTimes("later"))
		testbed.Equal(t, testbed.Sh(t, fork, `echo $STORED; cat /workspace/data/file; touch /workspace/data/new || echo read-only; `+
			formatSeedCommand(fixture, "forked")), "yes\nafter\nread-only\n")
		testbed.Equal(t, testbed.Sh(t, sandbox, showAll(fixture)), repeatFiveTimes("later"))
		if _, err := sandbox.Fork(ctx, "fork", berth.ForkOptions{}); !errors.Is(err, berth.ErrExists) {
			t.Errorf("forking onto a sandbox: %v", err)
		}

		if err := sandbox.Restore(ctx, "other"); !errors.Is(err, berth.ErrNotFound) {
			t.Errorf("restoring an unknown name: %v", err)
		}
		testbed.Must(t, sandbox.Restore(ctx, "one"))
		testbed.Equal(t, testbed.Sh(t, sandbox, showAll(fixture)), repeatFiveTimes("saved"))
		testbed.Equal(t, testbed.Sh(t, sandbox, describe), described)
		testbed.Equal(t, testbed.Sh(t, sandbox, `ls /workspace; cat /workspace/data/file; ls ~/.bashrc; :`), "data\nfile\ntree\nafter\n")
		if usage, err := sandbox.Usage(ctx); err != nil || usage.Busy {
			t.Errorf("after a restore: %+v, %v", usage, err)
		}

		// Snapshots outlast the sandbox, and forks outlast both.
		fixture.OK("rm", "--yes")
		fixture.OK("create")
		fixture.OK("fork", "--snapshot", "one", "second")
		fixture.OK("snapshot", "rm", "one", "--yes")
		testbed.Equal(t, fixture.OK("snapshot", "ls", "--json"), "[]\n")
		fixture.OK("rm", "--purge", "--yes")
		testbed.Must(t, fork.Recreate(ctx))
		testbed.Equal(t, testbed.Sh(t, fork, showAll(fixture)), repeatFiveTimes("forked"))
		testbed.Equal(t, fixture.OK("exec", "--task", "second", showAll(fixture)), repeatFiveTimes("saved"))
		testbed.Must(t, maintenance.PurgeAll(ctx, fixture.LoadProfile(fixture.Options())))
		assertNothingLeft(t, fixture)
	})
}

func TestWorkspaceInMemory(t *testing.T) {
	t.Parallel()
	testbed.EachIf(t, func(target testbed.Target) bool { return supportsParking(target) || target.Name == "docker-stdio" },
		func(t *testing.T, fixture *testbed.Fixture) {
			fixture.Set("container_persistent", "false")
			fixture.OK("exec", `rm -f ~/.bashrc; `+formatSeedCommand(fixture, "saved"))
			fixture.OK("snapshot", "save", "one")
			fixture.OK("exec", formatSeedCommand(fixture, "later"))
			fixture.Set("network", "none")
			testbed.Equal(t, fixture.OK("exec", showAll(fixture)+`; ls ~/.bashrc; :`), repeatFiveTimes("later"))

			// A damaged snapshot is found out before anything is given up for it.
			archives, _ := filepath.Glob(filepath.Join(fixture.Home, "sandboxes/*/*/snapshots/*/state.tar"))
			whole, err := os.ReadFile(archives[0])
			testbed.Must(t, errors.Join(err, os.Truncate(archives[0], 512)))
			if out := fixture.Berth("snapshot", "restore", "one", "--yes"); out.Code != 125 || !strings.Contains(out.Stderr, "damaged") {
				t.Errorf("got %+v", out)
			}
			testbed.Equal(t, fixture.OK("exec", showAll(fixture)), repeatFiveTimes("later"))

			testbed.Must(t, os.WriteFile(archives[0], whole, 0o600))
			fixture.OK("snapshot", "restore", "one", "--yes")
			testbed.Equal(t, fixture.OK("exec", showAll(fixture)), repeatFiveTimes("saved"))
			fixture.Set("container_persistent", "true")
			fixture.OK("exec", "true")
			fixture.OK("stop")
			testbed.Equal(t, fixture.OK("exec", "cat /workspace/file"), "saved\n")
		})
}
