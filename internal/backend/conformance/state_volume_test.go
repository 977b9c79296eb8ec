package conformance

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

var hidesState = oneOf("native", testbed.NativeImage, "docker", "podman", testbed.Rootless, "singularity")

func TestStateInAMountedVolumeIsHidden(t *testing.T) {
	testbed.EachIf(t, hidesState, func(t *testing.T, fixture *testbed.Fixture) {
		parentDir := filepath.Dir(fixture.Home)
		fixture.Write(filepath.Join(fixture.Home, ".env"), "OTHER=secret\n")
		fixture.Write(filepath.Join(fixture.Home, "shared/file"), "shared\n")
		fixture.Set("sandbox_dir", filepath.Join(fixture.Dir, `de:e,p/sandboxes`))
		if fixture.Target.Name == testbed.NativeImage { // the image store is in sandbox_dir
			fixture.AddImage(testbed.Debian)
		}
		testbed.Must(t, os.Symlink(parentDir, filepath.Join(fixture.Dir, "link")))

		out := fixture.Berth("create", "--volume", fixture.Home+":/data")
		testbed.Equal(t, out.Code, 125)
		testbed.Contains(t, out.Stderr, "docker_volumes", "own state")

		fixture.OK("create", "--volume", parentDir+":/data", "--volume", "./link:/linked:ro", "--volume", fixture.Home+"/shared:/shared")
		const script = `find /data/state /data/work/de*/sandboxes /linked/state /linked/work/de*/sandboxes -mindepth 1
			cat /shared/file
			for dir in /data /data/work /data/work/de*; do touch "$dir/new" || echo "$dir is read-only"; done
			touch /data/state/config.yaml 2>/dev/null && echo "wrote config.yaml"
			for dir in /data/state /data/work /data/work/de*; do mv -T "$dir" "$dir.moved" 2>/dev/null && echo "moved $dir"; done; true`
		testbed.Equal(t, fixture.OK("exec", script), "shared\n")
		fixture.OK("stop")
		testbed.Equal(t, fixture.OK("exec", script), "shared\n")
	})
}

// With the host's home at the sandbox's home, credential_files lie inside the hidden BERTH_HOME.
func TestMountInsideHiddenState(t *testing.T) {
	testbed.EachIf(t, hidesState, func(t *testing.T, fixture *testbed.Fixture) {
		home := filepath.Join(filepath.Dir(fixture.Home), "home")
		testbed.Must(t, os.Mkdir(home, 0o755))
		testbed.Must(t, os.Rename(fixture.Home, filepath.Join(home, ".berth")))
		fixture.Home = filepath.Join(home, ".berth")
		fixture.Write(filepath.Join(fixture.Home, ".env"), "OTHER=secret\n")
		fixture.Write(filepath.Join(fixture.Home, "token"), "credential\n")
		fixture.Set("credential_files", `["token"]`, "docker_volumes", `["`+home+`:/root"]`)
		testbed.Equal(t, fixture.OK("exec", "ls -A /root/.berth; cat /root/.berth/token"), "token\ncredential\n")
	})
}

func TestStateInACopiedVolumeIsLeftOut(t *testing.T) {
	testbed.EachIf(t, oneOf("ssh", "kubernetes"), func(t *testing.T, fixture *testbed.Fixture) {
		volume := filepath.Dir(fixture.Write("volume/file", ""))
		testbed.Must(t, os.Rename(fixture.Home, filepath.Join(volume, "state")))
		fixture.Home = filepath.Join(volume, "state")
		fixture.Write(filepath.Join(fixture.Home, ".env"), "OTHER=secret\n")
		fixture.Set("sandbox_dir", filepath.Join(volume, "sandboxes"))
		target := "/tmp/" + filepath.Base(filepath.Dir(fixture.Dir)) + "-copy" // on an ssh host, all fixtures share /tmp
		fixture.OK("create", "--volume", volume+":"+target+":ro")
		testbed.Equal(t, fixture.OK("exec", "cd "+target+" && find . -type f"), "./file\n")
	})
}
