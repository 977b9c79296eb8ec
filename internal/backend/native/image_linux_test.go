package native_test

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/berth/berth/internal/idmap"
	"github.com/berth/berth/internal/image"
	"github.com/berth/berth/internal/testbed"
)

// imageFile is an entry of a test image. A name that ends in / is a directory, and content that starts with -> is a link's target.
type imageFile struct {
	name, content string
	owner         int
}

// importImage stores, under name, Busybox without its /etc and /home and with files added.
func importImage(t *testing.T, fixture *testbed.Fixture, name string, config image.Config, files ...imageFile) {
	t.Helper()
	busybox, err := os.ReadFile(testbed.GetRootfsPath(t, "busybox.tar"))
	testbed.Must(t, err)
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	for reader := tar.NewReader(bytes.NewReader(busybox)); ; {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		testbed.Must(t, err)
		if !strings.HasPrefix(header.Name, "./etc") && !strings.HasPrefix(header.Name, "./home") {
			testbed.Must(t, writer.WriteHeader(header))
			_, err = io.CopyN(writer, reader, header.Size)
			testbed.Must(t, err)
		}
	}
	for _, file := range files {
		header := &tar.Header{Name: file.name, Mode: 0o755, Uid: file.owner, Gid: file.owner, Size: int64(len(file.content))}
		if target, isLink := strings.CutPrefix(file.content, "->"); isLink {
			header = &tar.Header{Name: file.name, Typeflag: tar.TypeSymlink, Linkname: target}
		}
		testbed.Must(t, writer.WriteHeader(header))
		_, err := io.WriteString(writer, file.content[:header.Size])
		testbed.Must(t, err)
	}
	testbed.Must(t, writer.Close())
	store := fixture.OpenImageStore()
	imported, err := store.Import(t.Context(), &archive, name, nil)
	testbed.Must(t, err)
	_, err = store.Put(t.Context(), name, image.Image{Config: config, Layers: imported.Layers})
	testbed.Must(t, err)
	t.Cleanup(func() { _, _ = store.Remove(context.Background(), name) }) // the test may have removed it
}

// newImageFixture returns a fixture whose sandboxes run Debian.
func newImageFixture(t *testing.T) *testbed.Fixture {
	t.Parallel()
	return testbed.On(t, testbed.NativeImage)
}

func TestImageConfigApplies(t *testing.T) {
	fixture := newFixture(t)
	var config image.Config
	config.User = "app"
	config.Env = []string{"PATH=/opt/bin:/bin", "HOSTNAME=test"}
	config.WorkingDir = "/srv/app"
	importImage(t, fixture, "app", config,
		imageFile{name: "etc/passwd", content: "root:x:0:0::/root:/bin/sh\napp:x:1234:1234::/home/app:/bin/sh\n"},
		imageFile{name: "home", content: "->/var/home"}, imageFile{name: "var/run", content: "->/run"},
		imageFile{name: "var/home/app/", owner: 1234}, imageFile{name: "var/home/app/dotfile", content: "home\n", owner: 1234},
		imageFile{name: "workspace/seeded", content: "workspace\n"}, imageFile{name: "run/app/", owner: 1234})
	data := filepath.Dir(fixture.Write("data/file", "volume\n"))
	fixture.OK("create", "--image", "app", "--volume", data+":/var/run/data:ro")

	expectedUID := "0"
	if idmap.DetectMapping().HasSubordinateIDs() {
		expectedUID = "1234"
	}
	testbed.Equal(t, fixture.OK("exec", "echo $(id -u) $HOME $PWD $HOSTNAME $PATH"), expectedUID+" /home/app /srv/app test /opt/bin:/bin\n")
	testbed.Equal(t, fixture.OK("exec", "cat ~/dotfile /workspace/seeded /run/data/file"), "home\nworkspace\nvolume\n")
	fixture.OK("exec", "touch /run/app/pid /srv/app/file; rm /workspace/seeded; echo changed >~/dotfile")
	fixture.OK("exec", "cp /proc/sys/kernel/random/boot_id /srv/app/file")
	fixture.OK("stop")
	fixture.OK("exec", `read id </proc/sys/kernel/random/boot_id; read old </srv/app/file; test ${#id} = 36 -a "$id" != "$old"`)
	testbed.Equal(t, fixture.OK("exec", "ls /workspace /run/app; cat ~/dotfile"), "/run/app:\n\n/workspace:\nchanged\n")

	// In a fork the home directory is an overlay. /root is not the user's home.
	fixture.OK("fork", "child")
	output := fixture.OK("exec", "--task", "child", "echo forked >>~/dotfile; cat ~/dotfile /root/dotfile 2>/dev/null; ls /srv/app")
	testbed.Equal(t, output, "changed\nforked\nfile\n")
	testbed.Equal(t, fixture.OK("exec", "--task", "child", "--user", "root", "id -u"), "0\n")
}

func TestImageWithoutEtc(t *testing.T) {
	fixture := newFixture(t)
	importImage(t, fixture, "bare", image.Config{})
	output := fixture.OK("exec", "--image", "bare", "id -u; hostname -i; cat /etc/hostname; echo $HOME")
	testbed.Equal(t, output, "0\n127.0.0.1\nberth\n/root\n")

	// Neither a mount point nor a file of Berth's is in the layer that a snapshot or an export would hold.
	fixture.OK("exec", "echo '10.0.0.1 other' >>/etc/hosts")
	upperDirs, _ := filepath.Glob(filepath.Join(fixture.Home, "sandboxes/*/*/root.overlay/upper"))
	testbed.Equal(t, len(upperDirs), 1)
	entries, err := os.ReadDir(upperDirs[0])
	testbed.Must(t, err)
	testbed.Equal(t, len(entries), 0)
}

func TestSandboxKeepsItsImage(t *testing.T) {
	fixture := newFixture(t)
	importImage(t, fixture, "app", image.Config{}, imageFile{name: "version", content: "1\n"})
	fixture.OK("exec", "--image", "app", "echo package >/opt/package; echo work >file")
	const showFiles = "cat /version /opt/package /workspace/file 2>/dev/null; true"

	fixture.OK("image", "rm", "app")
	_, err := fixture.OpenImageStore().Layers.Collect(t.Context())
	testbed.Must(t, err)
	fixture.OK("recreate")
	testbed.Equal(t, fixture.OK("exec", showFiles), "1\npackage\nwork\n")

	// A recreation that the jail rejects keeps the packages.
	assertRejected(t, fixture.Berth("recreate", "--volume", fixture.Dir+":/version/below"), "/version/below")
	importImage(t, fixture, "app", image.Config{}, imageFile{name: "version", content: "2\n"})
	testbed.Equal(t, fixture.OK("exec", showFiles), "1\npackage\nwork\n")
	fixture.OK("reset", "--yes")
	testbed.Equal(t, fixture.OK("exec", showFiles), "2\nwork\n")

	importImage(t, fixture, "other", image.Config{}, imageFile{name: "version", content: "3\n"})
	assertRejected(t, fixture.Berth("exec", "--image", "other", "true"), "berth recreate")
	testbed.Contains(t, fixture.Berth("recreate", "--image", "other").Stderr, "before-recreate-")
	testbed.Equal(t, fixture.OK("exec", showFiles), "3\nwork\n")
}

func TestImageIsAddedAndRemovedAgain(t *testing.T) {
	fixture := newFixture(t)
	fixture.AddImage(testbed.Busybox)
	fixture.OK("exec", "echo work >file")
	fixture.OK("snapshot", "save", "plain")
	fixture.OK("recreate", "--image", testbed.Busybox)
	testbed.Equal(t, fixture.OK("exec", "whoami; cat /workspace/file"), "root\nwork\n")
	fixture.OK("snapshot", "restore", "--yes", "plain")
	testbed.Equal(t, fixture.OK("exec", "whoami; cat /workspace/file"), "berth\nwork\n")
}

func TestAutoWithAnImage(t *testing.T) {
	fixture := newFixture(t)
	fixture.AddImage(testbed.Busybox)
	fixture.Set("backend", "auto")
	fixture.OK("create", "--task", "earlier")
	fixture.Set("docker_image", testbed.Busybox, "docker_binary", "false")
	testbed.Equal(t, fixture.OK("exec", "whoami"), "root\n")
	testbed.Equal(t, inspectSandbox(t, fixture).Backend, "native")
	testbed.Equal(t, fixture.OK("exec", "--backend", "native", "whoami"), "root\n")
	testbed.Equal(t, fixture.OK("exec", "--task", "earlier", "whoami"), "berth\n")
	testbed.Equal(t, fixture.OK("exec", "--task", "explicit", "--backend", "native", "whoami"), "berth\n")

	// An engine that is down is an error, and nothing is pulled.
	assertRejected(t, fixture.Berth("exec", "--task", "engine", "--image", "127.0.0.1:1/absent", "true"), "unavailable", "--backend native")
	fixture.Set("docker_extra_args", `["--init"]`)
	assertRejected(t, fixture.Berth("exec", "--task", "arguments", "true"), "unavailable")
}

func TestAutoPullsWithoutAnEngine(t *testing.T) {
	fixture := newFixture(t)
	importImage(t, fixture, "app", image.Config{}, imageFile{name: "version", content: "pulled\n"})
	reference := fixture.UseRegistry() + "/native/auto:" + filepath.Base(filepath.Dir(fixture.Home))
	fixture.OK("image", "push", "app", reference)
	fixture.OK("image", "rm", "app")
	fixture.Set("backend", "auto")
	const hideEngines = "mount -t tmpfs none /usr/local/bin; export PATH=$PWD HOME=$PWD"
	out := runAfterScript(fixture, hideEngines, "exec", "--image", reference, "cat /version")
	testbed.Equal(t, out.Stdout, "pulled\n")
	testbed.Contains(t, out.Stderr, reference)
}

func TestImageEntrypointAndMemoryFiles(t *testing.T) {
	fixture := newFixture(t)
	var config image.Config
	config.Entrypoint = []string{"env", "STARTED=yes"}
	importImage(t, fixture, "app", config, imageFile{name: "workspace/seeded", content: "image\n"})
	fixture.Set("docker_keep_entrypoint", "true", "container_persistent", "false")
	testbed.Equal(t, fixture.OK("exec", "--image", "app", "echo $STARTED; cat seeded; echo changed >seeded"), "yes\nimage\n")
	fixture.OK("recreate")
	testbed.Equal(t, fixture.OK("exec", "cat /workspace/seeded"), "changed\n")
}

func TestProjectFilesBelongToTheHostUser(t *testing.T) {
	fixture := newFixture(t)
	var config image.Config
	config.User = "1234"
	importImage(t, fixture, "app", config)
	fixture.OK("exec", "--image", "app", "--mount-cwd",
		"mkdir -p /opt/tree/dir && touch /opt/tree/dir/file && chown -R 1234:1234 /opt/tree && "+
			"tar -cC /opt tree | tar -x && cp -a /opt/tree copy && touch plain && chown 5 plain")
	var fileCount int
	testbed.Must(t, filepath.Walk(fixture.Dir, func(path string, info os.FileInfo, err error) error {
		if err == nil && int(info.Sys().(*syscall.Stat_t).Uid) != os.Getuid() {
			t.Errorf("%s has the owner %d", path, info.Sys().(*syscall.Stat_t).Uid)
		}
		fileCount++
		return err
	}))
	testbed.Equal(t, fileCount, 8)
}
