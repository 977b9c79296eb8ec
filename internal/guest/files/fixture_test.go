package files

import (
	"io/fs"
	"maps"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth/internal/guest/environ"
	"github.com/berth/berth/internal/guest/proc"
	"github.com/berth/berth/internal/wire"
)

// secretValue is the value of the masked variable TOKEN.
const secretValue = "secret-value"

// fixture serves the methods on files over an in-memory connection. dir is both the working directory and HOME.
type fixture struct {
	t    *testing.T
	dir  string
	conn *wire.Conn
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newFixture(t *testing.T, contents map[string]string) fixture {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	requireNoError(t, err)
	f := fixture{t: t, dir: dir}
	for name, content := range contents {
		requireNoError(t, os.MkdirAll(filepath.Dir(f.getPath(name)), 0o700))
		requireNoError(t, os.WriteFile(f.getPath(name), []byte(content), 0o600))
	}
	vars := &environ.Store{}
	vars.Update([]wire.Variable{{Name: "TOKEN", Value: []byte(secretValue), Masked: true}})
	handlers := wire.Handlers{}
	Register(handlers, Config{
		Gate: proc.NewGate(), Vars: vars, Env: []string{"HOME=" + dir}, Spool: t.TempDir(),
		WorkingDir: func(string) (string, error) { return dir, nil },
	})
	hostEnd, guestEnd := net.Pipe()
	wire.NewServer(guestEnd, func() wire.Handlers { return handlers })
	f.conn = wire.NewClient(hostEnd)
	t.Cleanup(func() { _ = f.conn.Close() })
	return f
}

func (f fixture) getPath(name string) string { return filepath.Join(f.dir, name) }

func newRef(path string) wire.PathRef { return wire.PathRef{Path: []byte(path)} }

func newMaskedRef(path string) wire.PathRef { return wire.PathRef{Path: []byte(path), Mask: true} }

// getError makes a call for its error alone.
func getError[Req, Res any](f fixture, method wire.Method[Req, Res], request Req) error {
	_, err := method.Call(f.t.Context(), f.conn, request)
	return err
}

// mustCall returns a call's result and data.
func mustCall[Req, Res any](f fixture, method wire.Method[Req, Res], request Req) (result Res, data string) {
	f.t.Helper()
	var output strings.Builder
	result, err := method.Stream(f.t.Context(), f.conn, request, wire.IO{Stdout: &output})
	requireNoError(f.t, err)
	return result, output.String()
}

// assertTree compares every file below dir, temporary ones included. A symlink is "-> TARGET".
func (f fixture) assertTree(expected map[string]string) {
	f.t.Helper()
	actual := map[string]string{}
	tree := os.DirFS(f.dir)
	requireNoError(f.t, fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		if entry.Type() == fs.ModeSymlink {
			target, err := fs.ReadLink(tree, name)
			actual[name] = "-> " + target
			return err
		}
		content, err := fs.ReadFile(tree, name)
		actual[name] = string(content)
		return err
	}))
	if !maps.Equal(actual, expected) {
		f.t.Errorf("got files %q, expected %q", actual, expected)
	}
}

func (f fixture) assertMode(name string, expected fs.FileMode) {
	f.t.Helper()
	info, err := os.Stat(f.getPath(name))
	requireNoError(f.t, err)
	if info.Mode().Perm() != expected {
		f.t.Errorf("%s has mode %v, expected %v", name, info.Mode(), expected)
	}
}
