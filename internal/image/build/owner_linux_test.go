package build_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"testing"

	"github.com/berth/berth/internal/idmap"
	"github.com/berth/berth/internal/testbed"
)

func TestArchiveWithUnmappedOwnersIsExtracted(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	testbed.Must(t, errors.Join(writer.WriteHeader(&tar.Header{Name: "file", Mode: 0o644, Uid: 197609, Gid: 50}), writer.Close()))
	f.Write("release.tar", archive.String())
	expectedOwner := "0:0"
	if idmap.DetectMapping().HasSubordinateIDs() {
		expectedOwner = "65534:50"
	}
	f.mustBuild(fromBusybox, "ADD release.tar /added/", "COPY release.tar /",
		"RUN test $(stat -c %u:%g /added/file) = "+expectedOwner+" && tar -xf release.tar && chown 197609 file")
}
