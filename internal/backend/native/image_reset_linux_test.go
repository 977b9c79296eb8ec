package native_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/berth/berth/internal/idmap"
	"github.com/berth/berth/internal/image"
	"github.com/berth/berth/internal/testbed"
)

// unreachableImage is a name that no pull can resolve.
const unreachableImage = "127.0.0.1:1/app"

// storeWithMappingKey stores Busybox under name, as if it had been built under the id mapping that has mappingKey.
func storeWithMappingKey(t *testing.T, fixture *testbed.Fixture, name, mappingKey string) {
	t.Helper()
	record := image.Record{Image: fixture.AddImage(testbed.Busybox)}
	record.MappingKey = mappingKey
	_, err := fixture.OpenImageStore().PutRecord(t.Context(), name, record)
	testbed.Must(t, err)
}

func skipWithoutSubordinateIDs(t *testing.T) {
	t.Helper()
	if !idmap.DetectMapping().HasSubordinateIDs() {
		testbed.Skip(t, "needs subordinate ids")
	}
}

func TestResetWithoutAUsableImageDeletesNothing(t *testing.T) {
	fixture := newFixture(t)
	importImage(t, fixture, unreachableImage, image.Config{})
	fixture.OK("exec", "--image", unreachableImage, "echo package >/opt/package; echo work >file")
	const showFiles = "cat /opt/package /workspace/file"

	fixture.OK("image", "rm", unreachableImage)
	assertRejected(t, fixture.Berth("reset", "--purge", "--yes"), "cannot pull "+unreachableImage)
	testbed.Equal(t, fixture.OK("exec", showFiles), "package\nwork\n")

	storeWithMappingKey(t, fixture, unreachableImage, fmt.Sprintf("%d.%d-7000000.7000000", os.Getuid(), os.Getgid()))
	assertRejected(t, fixture.Berth("reset", "--yes"), "7000000", "build or export it again")
	testbed.Equal(t, fixture.OK("exec", showFiles), "package\nwork\n")
	assertRejected(t, fixture.Berth("exec", "--task", "new", "--image", unreachableImage, "true"), "build or export it again")
}

func TestImageWithASingleIDWarnsOfUnusedSubordinateIDs(t *testing.T) {
	fixture := newFixture(t)
	skipWithoutSubordinateIDs(t)
	storeWithMappingKey(t, fixture, "app", idmap.NewSingleMapping().Key())
	outcome := fixture.Berth("exec", "--image", "app", "id -u")
	testbed.Equal(t, outcome.Stdout, "0\n")
	testbed.Contains(t, outcome.Stderr, "single id", "berth reset")
	testbed.Equal(t, fixture.Berth("exec", "--task", "current", "--image", testbed.Busybox, "true").Stderr, "")
}

func TestFilesOfImageUsersAreWritableWithoutAnImage(t *testing.T) {
	fixture := newFixture(t)
	skipWithoutSubordinateIDs(t)
	fixture.AddImage(testbed.Busybox)
	const createFiles = `mkdir -m 700 private ~/private; echo old >private/file; touch private/$'\xff'; ln -s /etc/passwd link; ` +
		"chown -hR 70:70 . ~/private"
	fixture.OK("exec", "--image", testbed.Busybox, createFiles)
	fixture.OK("fork", "layered")
	for _, task := range []string{"default", "layered"} {
		fixture.OK("rm", "--yes", "--task", task)
		const editFiles = "echo new >>private/file && touch file ~/private/file && cat private/file && find . ~ ! -user berth"
		testbed.Equal(t, fixture.OK("exec", "--task", task, editFiles), "old\nnew\n")
		fixture.OK("snapshot", "save", "--task", task, "edited")
	}
}

func TestImageRejectsUnmappedUser(t *testing.T) {
	fixture := newFixture(t)
	skipWithoutSubordinateIDs(t)
	fixture.AddImage(testbed.Busybox)
	assertRejected(t, fixture.Berth("exec", "--image", testbed.Busybox, "--user", "70000", "true"), "70000", "0 to 65535")
}

func TestSudoersFileHasTheModeThatVisudoRequires(t *testing.T) {
	onEachDriver(t, func(t *testing.T, fixture *testbed.Fixture) {
		importImage(t, fixture, "app", image.Config{})
		testbed.Equal(t, fixture.OK("exec", "--image", "app", "stat -c %a /etc/sudoers.d/berth"), "440\n")
	})
}

func TestImageIgnoresChownToAnUnmappedID(t *testing.T) {
	fixture := newFixture(t)
	skipWithoutSubordinateIDs(t)
	fixture.AddImage(testbed.Busybox)
	const script = `cd /opt; touch file; ln -s file link
		for owner in 65535:5 65536:6 7:197121 :4294967294 :8 9; do
			chown $owner file && chown -h $owner link && echo $(stat -c %u:%g file link)
		done`
	const expected = "65535:5 65535:5\n65535:5 65535:5\n65535:5 65535:5\n65535:5 65535:5\n65535:8 65535:8\n9:8 9:8\n"
	testbed.Equal(t, fixture.OK("exec", "--image", testbed.Busybox, script), expected)
	testbed.Equal(t, fixture.OK("exec", "--task", "mounted", "--mount-cwd", "--image", testbed.Busybox, script), expected)
}
