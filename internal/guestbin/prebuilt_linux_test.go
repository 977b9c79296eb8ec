package guestbin_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

// prebuiltImporter follows docs/library.md. It is concatenated, or `go generate` would run its directive in this package.
// Its allowlist needs berth-egress, its fork berth-layers, and its expirer runs before main.
const prebuiltImporter = `package main

import (
	"context"
	"embed"
	"fmt"
	"time"

	"github.com/berth/berth"
)

//` + `go:generate go run github.com/berth/berth/cmd/berth-prebuild programs
//go:embed programs
var programs embed.FS

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func main() {
	check(berth.UsePrograms(programs))
	ctx := context.Background()
	parent, err := berth.Open(ctx, berth.Options{Network: "allowlist"})
	check(err)
	_, err = parent.Run(ctx, "echo forked >file")
	check(err)
	fork, err := parent.Fork(ctx, "fork", berth.ForkOptions{})
	check(err)
	result, err := fork.Run(ctx, "cat file")
	check(err)
	fmt.Print(result.Stdout.Text)
	check(parent.Remove(ctx, berth.RemoveOptions{Purge: true}))
	check(fork.Update(ctx, berth.UpdateOptions{TTL: time.Second}))
}
`

func TestImporterWithPrebuiltProgramsNeedsNoGo(t *testing.T) {
	fixture := testbed.On(t, "native")
	fixture.AsUser()
	createModule(t, fixture, prebuiltImporter)
	build := exec.Command("sh", "-ec", "go generate; go build -ldflags=-s -o importer")
	build.Dir = fixture.Dir
	if outcome := testbed.Run(t, build); outcome.Code != 0 {
		t.Fatal(outcome.Stderr)
	}

	run := fixture.NewClientCommand(filepath.Join(fixture.Dir, "importer"))
	run.Env = append(run.Env, "BERTH_GUEST=", "PATH="+filepath.Join(fixture.Dir, "empty"))
	testbed.Equal(t, testbed.Run(t, run), testbed.Outcome{Stdout: "forked\n"})
	testbed.WaitUntil(t, "the expirer to delete the fork and its layers", func() bool {
		forks, _ := filepath.Glob(filepath.Join(fixture.Home, "sandboxes", "default", "fork-*"))
		layers, err := os.ReadDir(filepath.Join(fixture.Home, "sandboxes", ".layers", "layers"))
		return err == nil && len(forks)+len(layers) == 0
	})
}
