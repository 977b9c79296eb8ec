//go:build fulldisk

package fulldisk

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

// diskFixture is a native fixture whose state root and working directory share a small disk.
type diskFixture struct {
	*testbed.Fixture
	t        *testing.T
	resource testbed.DiskResource
}

// runOnSmallDisks runs test once for each way in which a disk is full.
func runOnSmallDisks(t *testing.T, test func(*testing.T, diskFixture)) {
	t.Parallel()
	for _, resource := range testbed.DiskResources {
		t.Run(string(resource), func(t *testing.T) {
			t.Parallel()
			fixture := testbed.On(t, "native")
			t.Cleanup(func() { _ = syscall.Unmount(fixture.Dir, syscall.MNT_DETACH) }) // the test may have been skipped
			fixture.MountSweepDisk(resource)
			source := filepath.Join(fixture.Home, "work")
			testbed.Must(t, os.Mkdir(source, 0o755))
			testbed.Must(t, syscall.Mount(source, fixture.Dir, "", syscall.MS_BIND, ""))
			test(t, diskFixture{fixture, t, resource})
		})
	}
}

func (f diskFixture) sweep(describeState func() string, args ...string) {
	f.t.Helper()
	f.SweepFreeSpace(f.resource, describeState, args...)
}

// generateText returns byteCount bytes of lines that depend only on seed.
func generateText(seed uint64, byteCount int) string {
	random := rand.New(rand.NewPCG(seed, 0))
	var text strings.Builder
	for text.Len() < byteCount {
		fmt.Fprintf(&text, "%016x\n", random.Uint64())
	}
	return text.String()[:byteCount]
}

// describeDir lists each entry below dir, with a hash of each file. It omits .git.
func (f diskFixture) describeDir(dir string) string {
	var text strings.Builder
	testbed.Must(f.t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if path == ".git" {
			return fs.SkipDir
		}
		var content []byte
		if err == nil && entry.Type().IsRegular() {
			content, err = os.ReadFile(filepath.Join(dir, path))
		}
		fmt.Fprintf(&text, "%s %.4x\n", path, sha256.Sum256(content))
		return err
	}))
	return text.String()
}

// describeCommand lists each entry of a sandbox's working directory, with a checksum of each file. It omits .git.
const describeCommand = `find . -name .git -prune -o -type f -exec cksum {} + -o -print | sort`

// listNames returns the first column of what a verb prints.
func (f diskFixture) listNames(args ...string) string {
	var names []string
	for line := range strings.Lines(f.OK(args...)) {
		name, _, _ := strings.Cut(line, " ")
		names = append(names, name)
	}
	return fmt.Sprintln(names)
}
