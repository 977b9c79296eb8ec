package docker_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

// buildVersion builds the fixture's own tag with BuildKit, or with podman's builder, and returns the tag.
// The image has version in /version and in /root/seed.
func buildVersion(t *testing.T, fixture *testbed.Fixture, version string) string {
	t.Helper()
	tag := "berth-test/rebuilt:" + filepath.Base(filepath.Dir(fixture.Dir))
	fixture.Write("image/version", version+"\n")
	dockerfile := fixture.Write("image/Dockerfile", "FROM "+testbed.Busybox+"\nENV TAG="+tag+"\nCOPY version /\nCOPY version /root/seed\n")
	builder := fixture.For(t)
	builder.Env = []string{"DOCKER_BUILDKIT=1"}
	builder.Engine("build", "--quiet", "--network", "none", "--tag", tag, filepath.Dir(dockerfile))
	return tag
}

// listBaseTags returns the tags by which Berth retains an image.
func listBaseTags(fixture *testbed.Fixture, image string) (tags []string) {
	for tag := range strings.FieldsSeq(fixture.Engine("image", "inspect", "--format", `{{join .RepoTags " "}}`, image)) {
		if strings.HasPrefix(tag, "localhost/berth-base-") {
			tags = append(tags, tag)
		}
	}
	return tags
}

// untagBase leaves an image as Berth 1.0 does, with no tag but the user's.
func untagBase(fixture *testbed.Fixture, image string) {
	for _, tag := range listBaseTags(fixture, image) {
		fixture.Engine("rmi", tag)
	}
}

func parkSandbox(t *testing.T, fixture *testbed.Fixture, task string) {
	t.Helper()
	fixture.OK("stop", "--task", task)
	testbed.Equal(t, runReap(t, fixture), "park sandbox "+task)
}

func TestRebuiltImage(t *testing.T) {
	const show = "echo $(cat /version /opt/package file) ${TAG%%/*}"
	const expected = "old package work berth-test\n"
	for _, creator := range []string{"current", "1.0"} {
		t.Run(creator, func(t *testing.T) {
			onBothEngines(t, func(t *testing.T, fixture *testbed.Fixture) {
				tag := buildVersion(t, fixture, "old")
				fixture.Set("docker_image", tag)
				// Each operation is the first that its sandbox meets after the rebuild.
				tasks := []string{"default", "recreated", "parked"}
				for _, task := range tasks {
					fixture.OK("exec", "--task", task, "echo package >/opt/package; echo work >file")
				}
				if creator == "1.0" {
					untagBase(fixture, tag)
				}
				oldID := fixture.Engine("image", "inspect", "--format", "{{.Id}}", tag)
				buildVersion(t, fixture, "new")

				fixture.OK("snapshot", "save", "one")
				fixture.OK("fork", "fork")
				fixture.OK("stop")
				testbed.Equal(t, fixture.OK("exec", show), expected)
				fixture.OK("exec", "rm /opt/package file")
				fixture.OK("snapshot", "restore", "one", "--yes")
				fixture.OK("recreate", "--task", "recreated")
				parkSandbox(t, fixture, "parked")
				tasks = append(tasks, "fork")
				for _, task := range tasks {
					testbed.Equal(t, fixture.OK("exec", "--task", task, show), expected)
				}
				if creator == "current" { // the layer shares the image's files, and is no copy of them
					layerImage := fixture.Engine("inspect", "--format", "{{.Image}}", inspectSandbox(t, fixture.Open("recreated")).Name)
					testbed.Equal(t, fixture.Engine("image", "inspect", "--format", "{{len .RootFS.Layers}}", layerImage), "4")
				}
				fixture.OK("reset", "--yes")
				testbed.Equal(t, fixture.OK("exec", "cat /version"), "new\n")

				for _, task := range tasks {
					fixture.OK("rm", "--task", task, "--purge", "--yes")
				}
				testbed.Equal(t, len(fixture.Images()), 0)
				testbed.Equal(t, len(listBaseTags(fixture, tag)), 0)
				for line := range strings.Lines(fixture.Engine("images", "--no-trunc", "--format", "{{.ID}} {{.Repository}}")) {
					if strings.Contains(line, oldID) && strings.Contains(line, "berth-base") {
						t.Errorf("the replaced image is still tagged: %s", line)
					}
				}
				fixture.Engine("rmi", tag)
			})
		})
	}
}

func TestImageRebuiltDuringCreation(t *testing.T) {
	fixture := newDockerFixture(t)
	tag := buildVersion(t, fixture, "old")
	fixture.Set("docker_image", tag)
	fixture.Write("image/version", "new\n")
	wrapCLI(t, fixture, `case "$1 $2" in tag\ * | "run --detach")
		flock build.lock sh -c "[ -e built ] || DOCKER_BUILDKIT=1 $real build --quiet --network none --tag `+tag+` image >built" ;; esac`)
	testbed.Equal(t, fixture.OK("exec", "cat /version"), "new\n")
	testbed.Equal(t, len(listBaseTags(fixture, tag)) == 1, strings.Contains(fixture.Engine("info"), "io.containerd.snapshotter"))
	fixture.OK("snapshot", "save", "one")
	fixture.OK("rm", "--purge", "--yes")
	fixture.Engine("rmi", tag)
}

// A home directory in memory is filled from the image at each start.
func TestInMemorySandboxStartsWithoutItsImage(t *testing.T) {
	fixture := newDockerFixture(t)
	cache := filepath.Join(fixture.Home, "cache")
	testbed.Must(t, os.Remove(cache)) // a link to the cache that all fixtures share
	tag := buildVersion(t, fixture, "old")
	fixture.Set("docker_image", tag, "container_persistent", "false")
	fixture.OK("exec", "echo package >/opt/package")
	untagBase(fixture, tag)
	buildVersion(t, fixture, "new")
	for range 2 {
		fixture.OK("stop")
		testbed.Must(t, os.RemoveAll(filepath.Join(cache, "seeds")))
		testbed.Equal(t, fixture.OK("exec", "cat /root/seed /opt/package"), "old\npackage\n")
	}
	fixture.OK("rm", "--purge", "--yes")
	testbed.Equal(t, len(fixture.Images()), 0)
	fixture.Engine("rmi", tag)
}

func TestContainerWithoutRecordOrImageIsParked(t *testing.T) {
	fixture := newDockerFixture(t)
	tag := buildVersion(t, fixture, "old")
	fixture.Set("docker_image", tag)
	fixture.OK("exec", "touch /opt/package")
	fixture.OK("stop")
	untagBase(fixture, tag)
	buildVersion(t, fixture, "new")
	fixture.Set("sandbox_dir", filepath.Join(fixture.Dir, "elsewhere"))
	testbed.Equal(t, runReap(t, fixture), "park container without a record")
	fixture.Set("sandbox_dir", filepath.Join(fixture.Home, "sandboxes"))
	testbed.Equal(t, fixture.OK("exec", "cat /version; ls /opt"), "old\npackage\n")
	fixture.OK("rm", "--purge", "--yes")
	fixture.Engine("rmi", tag)
}

func TestPurgeLeavesNoImages(t *testing.T) {
	onBothEngines(t, func(t *testing.T, fixture *testbed.Fixture) {
		fixture.Set("docker_image", testbed.Busybox)
		for _, name := range []string{"a", "b", "c"} {
			fixture.OK("exec", "touch /opt/"+name)
			parkSandbox(t, fixture, "default")
		}
		fixture.OK("exec", "touch /opt/d")
		fixture.OK("fork", "fork")
		// The fork is built on its parent's images, and outlives the parent.
		fixture.OK("rm", "--purge", "--yes")
		for _, name := range []string{"e", "f"} {
			fixture.OK("exec", "--task", "fork", "touch /opt/"+name)
			parkSandbox(t, fixture, "fork")
		}
		testbed.Equal(t, fixture.OK("exec", "--task", "fork", "echo $(ls /opt)"), "a b c d e f\n")
		fixture.OK("rm", "--task", "fork", "--purge", "--yes")
		testbed.Equal(t, strings.Join(fixture.Images(), " "), "")
	})
}

func TestSavingNeedsNoPauseFlag(t *testing.T) {
	fixture := newDockerFixture(t)
	wrapCLI(t, fixture, `case "$*" in commit*-pause*) echo 'unknown flag' >&2; exit 125;; esac`)
	fixture.OK("exec", "touch /opt/package")
	fixture.OK("snapshot", "save", "one")
	fixture.OK("recreate")
	testbed.Equal(t, fixture.OK("exec", "ls /opt"), "package\n")
}

// The containerd store accepts --storage-opt and ignores it, even on a file system that has quotas.
func TestIgnoredDiskLimitIsReported(t *testing.T) {
	fixture := newDockerFixture(t)
	wrapCLI(t, fixture, `[ "$1" != system ] || exit 1; [ "$1" != info ] || { $real "$@" |
		jq '.Driver = "btrfs" | .DriverStatus = [["driver-type", "io.containerd.snapshotter.v1"]]'; exit; }`)
	var info struct{ Limits map[string]float64 }
	testbed.Must(t, json.Unmarshal([]byte(fixture.OK("create", "--json")), &info))
	testbed.Equal(t, info.Limits["disk_mb"], 0)
	testbed.Contains(t, fixture.Berth("doctor").Stdout, "container_disk is not enforced", "containerd")

	fixture.Set("docker_extra_args", `["--storage-opt", "size=1G"]`)
	assertRejected(t, fixture.Berth("create", "--task", "extra"), "docker_extra_args", "containerd")
	fixture.Set("docker_extra_args", `[]`, "container_disk", "1000")
	assertRejected(t, fixture.Berth("create", "--task", "explicit"), "container_disk", "containerd")
}
