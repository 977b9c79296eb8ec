package guestbin_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

const importer = `package main

import (
	"context"
	"fmt"

	"github.com/berth/berth"
)

func main() {
	s, err := berth.Open(context.Background(), berth.Options{})
	if err != nil {
		panic(err)
	}
	res, err := s.Run(context.Background(), "echo hi")
	fmt.Print(res.Stdout.Text, err)
}
`

// createModule makes the fixture's directory a module with source, which requires this checkout.
func createModule(t *testing.T, fixture *testbed.Fixture, source string) {
	t.Helper()
	checkout, err := filepath.Abs("../..")
	testbed.Must(t, err)
	requirements, err := os.ReadFile(filepath.Join(checkout, "go.mod"))
	testbed.Must(t, err)
	sums, err := os.ReadFile(filepath.Join(checkout, "go.sum"))
	testbed.Must(t, err)
	const module = "github.com/berth/berth"
	replacement := "require " + module + " v0.0.0\nreplace " + module + " => " + checkout + "\n"
	fixture.Write("go.mod", strings.Replace(string(requirements), module, "example.com/importer", 1)+replacement)
	fixture.Write("go.sum", string(sums))
	fixture.Write("main.go", source)
}

func TestPlainBuildsCompileTheirGuestOnce(t *testing.T) {
	fixture := testbed.On(t, "local")
	testbed.Must(t, os.Remove(filepath.Join(fixture.Home, "cache")))
	fixture.Env = []string{"BERTH_GUEST="}

	// The command under test is a plain `go build`, with no guest in it.
	noGo := fixture.Command("exec", "echo hi")
	noGo.Env = append(noGo.Env, "PATH=/nonexistent")
	testbed.Contains(t, testbed.Run(t, noGo).Stderr, "Go is not on the PATH", "BERTH_GUEST")

	createModule(t, fixture, importer)
	run := exec.Command("go", "run", ".")
	run.Dir, run.Env = fixture.Dir, fixture.Command().Env
	testbed.Equal(t, testbed.Run(t, run), testbed.Outcome{Stdout: "hi\n<nil>"})

	// The two programs embed the same sources, and so share the guest.
	testbed.Equal(t, fixture.Berth("exec", "--task", "second", "echo hi"), testbed.Outcome{Stdout: "hi\n"})
	cached, _ := os.ReadDir(filepath.Join(fixture.Home, "cache", "guests"))
	testbed.Equal(t, len(cached), 1)
}

func TestPrebuiltProgramsOfAnotherVersionAreRejected(t *testing.T) {
	err := berth.UsePrograms(fstest.MapFS{"programs/berth-sources.sha256": {Data: []byte("0123")}})
	testbed.Contains(t, fmt.Sprint(err), "another version of Berth")
	testbed.Contains(t, fmt.Sprint(berth.UsePrograms(fstest.MapFS{})), "not the output of berth-prebuild")
}

func TestGivenGuestIsChecked(t *testing.T) {
	fixture := testbed.On(t, "docker")
	for path, expected := range map[string]string{
		"/no/such/guest": "no such file", "/bin/bash": "not a static binary", fixture.Write("text", "text"): "not a Linux binary",
	} {
		fixture.Env = []string{"BERTH_GUEST=" + path}
		testbed.Contains(t, fixture.Berth("exec", "true").Stderr, "BERTH_GUEST", expected)
	}
}
