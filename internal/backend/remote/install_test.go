package remote

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/shellword"
	"github.com/berth/berth/internal/subprocess"
)

// truncatingShell is this machine's sh, after a noisy login, with only so much of its input delivered.
type truncatingShell struct {
	Shell
	limit int64
}

func (l truncatingShell) Run(ctx context.Context, script string, stdin io.Reader, stdout io.Writer) error {
	return l.Shell.Run(ctx, "printf 'noise\\nwith no newline'; "+script, io.LimitReader(stdin, l.limit), stdout)
}

func TestInstall(t *testing.T) {
	dir := filepath.Join(t.TempDir(), `it's "odd" $HOME`)
	source, content := filepath.Join(t.TempDir(), "guest"), strings.Repeat("\x00\xff\n", 100_000)
	var missing error
	host := backend.Host{Guest: func(_ context.Context, goos, goarch string) (string, error) {
		if goos != runtime.GOOS || goarch != runtime.GOARCH {
			t.Errorf("asked for %s/%s", goos, goarch)
		}
		return source, errors.Join(missing, os.WriteFile(source, []byte(content), 0o600))
	}}
	install := func(name string, limit int64) error {
		sh := truncatingShell{CommandShell{Command: subprocess.Command{Path: "sh", Args: []string{"-c"}}, Login: true}, limit}
		_, err := InstallGuest(t.Context(), sh, host, shellword.Quote(dir+"/cache"), shellword.Quote(filepath.Join(dir, name, "guest")), "")
		if got, _ := os.ReadFile(filepath.Join(dir, name, "guest")); err == nil && string(got) != content {
			t.Errorf("%s has %d bytes", name, len(got))
		}
		return err
	}

	err := install("a", 1000)
	if left, _ := os.ReadDir(dir + "/cache"); err == nil || !strings.Contains(err.Error(), "cut short") || len(left) > 0 {
		t.Errorf("a cut upload gave %v, and left %v", err, left)
	}
	// After the first, there is space for the guest's name and not for its content.
	if err := errors.Join(install("a", 1<<20), install("a", 100), install("b", 100)); err != nil {
		t.Error(err)
	}
	content += "newer"
	if err := install("a", 1<<20); err != nil {
		t.Error(err)
	}
	missing = errors.New("no such guest")
	if err := install("c", 1<<20); !errors.Is(err, missing) {
		t.Errorf("got %v", err)
	}
}
