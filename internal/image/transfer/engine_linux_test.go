package transfer_test

import (
	"archive/tar"
	"crypto/rand"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

// importBusybox stores the test engine's busybox image under a new name, which the engine loses when the test ends.
func importBusybox(t *testing.T, fixture *testbed.Fixture) string {
	t.Helper()
	testbed.Need(t, "docker")
	name := "localhost/berth-test-" + strings.ToLower(rand.Text())
	fixture.OK("image", "import", "docker:"+testbed.Busybox, name)
	t.Cleanup(func() { _ = exec.Command("docker", "rmi", "--force", name).Run() })
	return name
}

func TestSandboxOutlivesItsImage(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	fixture.OK("image", "import", testbed.GetRootfsPath(t, "busybox.tar"), "localhost/base")
	fixture.OK("exec", "--image", "localhost/base", "echo saved >/etc/file")
	fixture.OK("snapshot", "save", "ready")
	testbed.Contains(t, fixture.Berth("image", "prune", "--all", "--yes").Stderr, "nothing to delete")
	testbed.Contains(t, fixture.Berth("image", "rm", "localhost/base").Stderr, "keeps the layers of localhost/base:latest")
	fixture.OK("image", "prune")
	fixture.OK("snapshot", "restore", "ready", "--yes")
	testbed.Equal(t, fixture.OK("exec", "cat /etc/file"), "saved\n")
}

func TestDockerBackendLoadsAStoredImage(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "docker-busybox")
	testbed.IsolateNetwork(t)
	name := importBusybox(t, fixture)
	outcome := fixture.Berth("exec", "--image", name, "echo first >/etc/version")
	testbed.Contains(t, outcome.Stderr, "loading the image "+name)
	fixture.OK("snapshot", "save", "ready")
	fixture.OK("snapshot", "export", "ready", name)
	testbed.Equal(t, fixture.OK("exec", "--task", "second", "--image", name, "cat /etc/version"), "first\n")
}

func TestExportedSnapshotRunsOnDocker(t *testing.T) {
	t.Parallel()
	testbed.ExposeRegistryToDocker(t)
	for _, target := range []string{"native", "docker-busybox"} {
		t.Run(target, func(t *testing.T) {
			fixture := testbed.On(t, target)
			reference := newRepository(fixture.UseRegistry())
			secret := rand.Text()
			fixture.Set("docker_forward_env", `["API_TOKEN"]`)
			fixture.Env = append(fixture.Env, "API_TOKEN="+secret)
			fixture.OK("exec", "--image", importBusybox(t, fixture),
				`export COPY=$API_TOKEN; echo root >/etc/file; rm /bin/yes; echo workspace >file; ln file link; echo home >~/file`)
			fixture.OK("snapshot", "save", "ready")
			fixture.OK("snapshot", "export", "ready", "app")
			for _, entries := range readSavedLayers(t, fixture, "app") {
				for name, item := range entries {
					if strings.Contains(name, "berth") || strings.Contains(item.content, secret) || item.Typeflag == tar.TypeChar {
						t.Errorf("the image has %s", name)
					}
				}
			}
			fixture.OK("image", "push", "app", reference)
			t.Cleanup(func() { testbed.Docker(t, "rmi", reference) })
			testbed.Docker(t, "--config", testbed.RegistryPath(""), "pull", reference)
			testbed.Equal(t, testbed.Docker(t, "run", "--rm", "--network", "none", reference, "sh", "-c",
				"cat /etc/file /workspace/link /root/file; test -e /bin/yes || echo deleted$API_TOKEN"), "root\nworkspace\nhome\ndeleted")

			fixture.OK("exec", `echo "token=$API_TOKEN" >~/.netrc`)
			fixture.OK("snapshot", "save", "logged-in")
			expectFailure(t, fixture, []string{"snapshot", "export", "logged-in", "app"}, `"/root/.netrc" contains the value of API_TOKEN`)
			fixture.OK("snapshot", "export", "logged-in", "app", "--allow-secrets")
		})
	}
}

func TestExportWithASingleIDHasTheImagesOwners(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	busybox, err := os.ReadFile(testbed.GetRootfsPath(t, "busybox.tar"))
	testbed.Must(t, err)
	accounts := buildTar(t, newFile("etc/passwd", "root:x:0:0::/root:/bin/sh\nuser:x:1000:1000::/home/user:/bin/sh\n"),
		newDir("home/user", 0o700).withOwner(1000, 0o700), newFile("opt/program", "").withOwner(42, 0o2755))
	fixture.AsUser()
	fixture.OK("image", "import", writeLayout(t, fixture, object{"User": "user"}, busybox, accounts), "localhost/base")
	fixture.OK("exec", "--image", "localhost/base", "umask 22; touch /opt/program file ~/file")
	fixture.OK("snapshot", "save", "ready")
	fixture.OK("snapshot", "export", "ready", "app")
	layers := readSavedLayers(t, fixture, "app")
	testbed.Equal(t, len(layers), 5)
	testbed.Equal(t, layers[2]["opt/program"].formatOwnerAndMode(), "42:42 2755")
	testbed.Equal(t, layers[3]["workspace/file"].formatOwnerAndMode(), "1000:1000 644")
	testbed.Equal(t, layers[4]["home/user/file"].formatOwnerAndMode(), "1000:1000 644")
}

func TestExportOfASandboxInMemory(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	fixture.Set("container_persistent", "false")
	fixture.OK("image", "import", testbed.GetRootfsPath(t, "busybox.tar"), "localhost/base")
	fixture.OK("exec", "--image", "localhost/base", "echo workspace >file; echo home >~/file; touch /tmp/file")
	fixture.OK("snapshot", "save", "ready")
	fixture.OK("snapshot", "export", "ready", "app")
	tree := readTree(t, fixture, "app")
	testbed.Equal(t, tree["workspace/file"].content+tree["root/file"].content+tree["tmp/file"].Name, "workspace\nhome\n")
}

func TestExportNeedsAnImage(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	fixture.OK("create")
	fixture.OK("snapshot", "save", "ready")
	expectFailure(t, fixture, []string{"snapshot", "export", "ready", "app"}, "has no image", "--image")
}
