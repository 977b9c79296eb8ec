package transfer_test

import (
	"archive/tar"
	"os"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestExportFollowsLinksToThePersistentDirectories(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	busybox, err := os.ReadFile(testbed.GetRootfsPath(t, "busybox.tar"))
	testbed.Must(t, err)
	links := buildTar(t, newFile("etc/passwd", "root:x:0:0::/root:/bin/sh\nuser:x:1000:1000::/home/user:/bin/sh\n"),
		newDir("var/home/user", 0o700).withOwner(1000, 0o700), newFile("var/home/other", "other\n"),
		newLink(tar.TypeSymlink, "home", "var/home"), newDir("app", 0o755), newLink(tar.TypeSymlink, "workspace", "/app"))
	fixture.OK("image", "import", writeLayout(t, fixture, object{"User": "user"}, busybox, links), "localhost/base")
	fixture.OK("exec", "--image", "localhost/base", "echo workspace >/app/file; echo home >~/file")
	fixture.OK("snapshot", "save", "ready")
	fixture.OK("snapshot", "export", "ready", "localhost/app")

	const showFiles = "cat /app/file /workspace/file /var/home/user/file ~/file /home/other"
	output := fixture.OK("exec", "--task", "exported", "--image", "localhost/app", showFiles)
	testbed.Equal(t, output, "workspace\nworkspace\nhome\nhome\nother\n")
}
