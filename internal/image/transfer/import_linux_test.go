package transfer_test

import (
	"archive/tar"
	"bytes"
	"crypto/rand"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/berth/berth/internal/idmap"
	"github.com/berth/berth/internal/snapshot/layer"
	"github.com/berth/berth/internal/testbed"
)

// netRawCapability is cap_net_raw=ep in the format of security.capability.
const netRawCapability = "\x01\x00\x00\x02\x00\x20\x00\x00" + "\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"

func TestLayersMergeAsInAnEngine(t *testing.T) {
	t.Parallel()
	testbed.NeedRoot(t)
	fixture := testbed.NewFixture(t)
	lower := buildTar(t,
		newDir("tmp", 0o1777), newDir("home", 0o755), newDir("home/user", 0o700).withOwner(1000, 0o700),
		newFile("etc/deleted", "x"), newFile("etc/linked", "lower").withOwner(5, 0o4750),
		newFile("opaque/old", "x"), newFile("replaced/old", "x"),
		newFile("bin/ping", "x").withXattr("security.capability", netRawCapability), newLink(tar.TypeLink, "bin/ping6", "bin/ping"),
		newFile("etc/attribute", "x").withXattr("user.note", "value"), newFile("etc/large-id", "x").withOwner(1<<30, 0o644),
		entry{Typeflag: tar.TypeChar, Name: "dev/null", Devmajor: 1, Devminor: 3}, newLink(tar.TypeLink, "dev/null2", "dev/null"))
	upper := buildTar(t,
		newFile("tmp/new", "x"), newFile("home/user/new", "x"), newFile("etc/.wh.deleted", ""), newFile("etc/.wh.absent", ""),
		newLink(tar.TypeLink, "etc/link", "etc/linked"), newFile("opaque/new", "x"), newFile("opaque/.wh..wh..opq", ""),
		newFile(".wh.replaced", ""), newFile("replaced/new", "x"), newDir("bin", 0o755).withXattr("user.overlay.opaque", "y"))
	config := object{"User": "user", "Env": []string{"A=1"}, "WorkingDir": "/srv"}
	imported := runForImage(t, fixture, "image", "import", writeLayout(t, fixture, config, lower, upper), "app")

	testbed.Equal(t, fmt.Sprint(imported.Name, " ", imported.LayerCount, imported.Config.Env, imported.Config.User), "app:latest 2 [A=1]user")
	tree := readTree(t, fixture, "app")
	testbed.Equal(t, strings.Join(slices.Sorted(maps.Keys(tree)), " "), ". bin bin/ping bin/ping6 etc etc/attribute etc/large-id etc/link "+
		"etc/linked home home/user home/user/new opaque opaque/new replaced replaced/new tmp tmp/new")
	testbed.Equal(t, tree["tmp"].formatOwnerAndMode(), "0:0 1777")
	testbed.Equal(t, tree["home/user"].formatOwnerAndMode(), "1000:1000 700")
	testbed.Equal(t, tree["etc/link"].formatOwnerAndMode()+" "+tree["etc/link"].content, "5:5 4750 lower")
	testbed.Equal(t, tree["etc/linked"].Linkname, "etc/link")
	testbed.Equal(t, tree["etc/large-id"].formatOwnerAndMode(), "65534:65534 644")
	testbed.Equal(t, tree["etc/attribute"].PAXRecords["SCHILY.xattr.user.note"], "value")
	testbed.Equal(t, tree["bin/ping"].PAXRecords["SCHILY.xattr.security.capability"], netRawCapability)
}

func TestImportKeepsContentAndTimes(t *testing.T) {
	t.Parallel()
	fixture := testbed.NewFixture(t)
	const script = `mkdir -p root/etc; cd root; : >etc/empty; echo small >etc/small; seq 500000 >etc/large
		truncate -s 100K etc/sparse; echo end >>etc/sparse; touch -d @1000000000.5 etc/* etc; tar --sparse --format=posix -cf ../root.tar .`
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = fixture.Dir
	testbed.Equal(t, testbed.Run(t, cmd), testbed.Outcome{})
	fixture.OK("image", "import", "root.tar", "app")
	tree := readTree(t, fixture, "app")
	for _, name := range []string{"etc", "etc/empty", "etc/small", "etc/large", "etc/sparse"} {
		expected, _ := os.ReadFile(filepath.Join(fixture.Dir, "root", name)) // a directory has no content
		if tree[name].content != string(expected) || tree[name].ModTime.UnixMilli() != 1000000000500 {
			t.Errorf("%s: got %d bytes from %v, expected the original %d bytes", name, len(tree[name].content), tree[name].ModTime, len(expected))
		}
	}
}

func TestLaterEntriesLinkToAndReplaceUnfinishedFiles(t *testing.T) {
	t.Parallel()
	fixture := testbed.NewFixture(t)
	entries := []entry{newDir("etc", 0o755)}
	expectedContents := map[string]string{}
	for index := range 60 { // which fills every buffer of the applier several times
		dir := fmt.Sprint("etc/", index)
		content := strings.Repeat(fmt.Sprintln(index), 500*index)
		entries = append(entries, newDir(dir, 0o755), newFile(dir+"/file", content), newLink(tar.TypeLink, dir+"/link", dir+"/file"),
			newFile(dir+"/file", "second"), newDir(dir+"/dir", 0o755), newDir(dir+"/dir/inner", 0o755),
			newFile(dir+"/dir/inner/file", content), newFile(dir+"/dir", "not a directory"))
		expectedContents[dir+"/link"] = content
		expectedContents[dir+"/file"] = "second"
		expectedContents[dir+"/dir"] = "not a directory"
	}
	repeatedDir := newDir("etc", 0o750)
	repeatedDir.ModTime = time.Unix(1234567890, 0)
	archive := buildTar(t, append(entries, repeatedDir)...)
	fixture.OK("image", "import", fixture.Write("root.tar", string(archive)), "app")
	tree := readTree(t, fixture, "app")
	for name, expected := range expectedContents {
		if tree[name].content != expected {
			t.Errorf("%s: got %d bytes, which differ from the expected %d bytes", name, len(tree[name].content), len(expected))
		}
	}
	testbed.Equal(t, tree["etc"].formatOwnerAndMode(), "0:0 750")
	testbed.Equal(t, tree["etc"].ModTime.Unix(), 1234567890)
}

func TestNoEntryLeavesItsLayer(t *testing.T) {
	t.Parallel()
	fixture := testbed.NewFixture(t)
	outsidePath := fixture.Write("outside/file", "original")
	outsideDir := filepath.Dir(outsidePath)
	archive := buildTar(t,
		newDir("etc", 0o755), newFile(strings.Repeat("../", 20)+outsideDir+"/dots", "x"), newFile(outsideDir+"/absolute", "x"),
		newLink(tar.TypeSymlink, "link", outsideDir), newFile("link/file", "changed"), newFile("link/.wh.file", ""))
	fixture.OK("image", "import", fixture.Write("links.tar", string(archive)), "app")
	testbed.Equal(t, readTree(t, fixture, "app")[outsidePath[1:]].content, "changed")

	archive = buildTar(t, newDir("etc", 0o755), newLink(tar.TypeLink, "hard", outsidePath))
	expectFailure(t, fixture, []string{"image", "import", fixture.Write("hard.tar", string(archive)), "app"}, "not a file of the image")
	entries, err := os.ReadDir(outsideDir)
	testbed.Must(t, err)
	testbed.Equal(t, len(entries), 1)
	content, err := os.ReadFile(outsidePath)
	testbed.Must(t, err)
	testbed.Equal(t, string(content), "original")
}

func TestImportReadsEveryFormat(t *testing.T) {
	t.Parallel()
	fixture := testbed.NewFixture(t)
	root := buildTar(t, newFile("etc/file", "content"))
	layout, err := os.ReadFile(writeLayout(t, fixture, nil, root))
	testbed.Must(t, err)
	application := buildTar(t, newFile("manifest.json", `{"name": "app"}`), newFile("file", "content"))
	for name, archive := range map[string][]byte{
		"plain": root, "gzip": compressGzip(root), "zstd": compressZstd(root), "layout": compressGzip(layout), "application": application,
	} {
		cmd := fixture.Command("image", "import", "-", name)
		cmd.Stdin = bytes.NewReader(archive)
		testbed.Equal(t, testbed.Run(t, cmd), testbed.Outcome{Stdout: name + ":latest\n"})
		tree := readTree(t, fixture, name)
		testbed.Equal(t, tree["etc/file"].content+tree["file"].content, "content")
	}
	fixture.OK("image", "save", "layout", "--output", "saved.tar")
	copied := runForImage(t, fixture, "image", "import", "saved.tar", "copy")
	testbed.Equal(t, copied.ID, runForImage(t, fixture, "image", "inspect", "layout").ID)
}

func TestInvalidArchivesStoreNothing(t *testing.T) {
	t.Parallel()
	fixture := testbed.NewFixture(t)
	root := buildTar(t, newFile("etc/first", strings.Repeat(rand.Text(), 100)), newFile("etc/second", ""))
	compressed := compressGzip(root)
	corrupt := slices.Clone(compressed)
	corrupt[len(corrupt)-6]++ // in the checksum
	var oversized bytes.Buffer
	testbed.Must(t, tar.NewWriter(&oversized).WriteHeader(&tar.Header{Name: "etc/large", Size: 1 << 40}))
	layout, err := os.ReadFile(writeLayout(t, fixture, nil, root))
	testbed.Must(t, err)
	for _, testCase := range []struct {
		archive  []byte
		expected string
	}{
		{nil, "the archive is empty"},
		{[]byte("FROM debian\n"), "not a tar archive"},
		{root[:1000], "truncated"},
		{root[:len(root)-1536], "truncated"},
		{compressed[:len(compressed)-20], "truncated"},
		{corrupt, "corrupt"},
		{oversized.Bytes(), "limit of 64 GiB"},
		{layout[:len(layout)-2048], "incomplete"},
	} {
		args := []string{"image", "import", fixture.Write("archive", string(testCase.archive)), "app"}
		expectFailure(t, fixture, args, "cannot import app: ", testCase.expected)
	}
	expectEmptyStore(t, fixture)
}

func TestImportOnAFullDisk(t *testing.T) {
	t.Parallel()
	fixture := testbed.NewFixture(t)
	fixture.Set("backend", "native")
	fixture.SmallDisk(4)
	archive := compressGzip(buildTar(t, newFile("etc/large", strings.Repeat("x", 8<<20))))
	fixture.Write("large.tar.gz", string(archive))
	expectFailure(t, fixture, []string{"image", "import", "large.tar.gz", "app"}, "no space left", "image prune")
	expectEmptyStore(t, fixture)
}

func TestImportWithoutUserNamespaces(t *testing.T) {
	t.Parallel()
	fixture := testbed.NewFixture(t)
	importCmd := fixture.Command("image", "import", fixture.Write("root.tar", string(buildTar(t, newFile("etc/file", "")))), "app")
	// The limit applies only inside the new namespace.
	const script = `echo 0 >/proc/sys/user/max_user_namespaces && exec "$@"`
	cmd := exec.Command("unshare", append([]string{"--map-root-user", "sh", "-c", script, "sh"}, importCmd.Args...)...)
	cmd.Env = importCmd.Env
	testbed.Contains(t, testbed.Run(t, cmd).Stderr, "cannot import app: this host or container does not allow the user namespace")
}

func TestDeletionsInAStoreOnOverlayfs(t *testing.T) {
	t.Parallel()
	testbed.NeedRoot(t)
	fixture := testbed.NewFixture(t)
	sandboxRoot := filepath.Join(fixture.Home, "sandboxes")
	testbed.Must(t, os.Mkdir(sandboxRoot, 0o700))
	options := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s", t.TempDir(), t.TempDir(), t.TempDir())
	if err := syscall.Mount("overlay", sandboxRoot, "overlay", 0, options); err != nil {
		testbed.Skip(t, "cannot mount an overlay: "+err.Error())
	}
	t.Cleanup(func() { testbed.Must(t, syscall.Unmount(sandboxRoot, syscall.MNT_DETACH)) })
	lower := buildTar(t, newFile("deleted", ""), newFile("kept", ""), newFile("opaque/old", ""))
	upper := buildTar(t, newFile(".wh.deleted", ""), newFile("opaque/.wh..wh..opq", ""))
	fixture.OK("image", "import", writeLayout(t, fixture, nil, lower, upper), "app")
	testbed.Equal(t, fmt.Sprint(slices.Sorted(maps.Keys(readTree(t, fixture, "app")))), "[. kept opaque]")
}

func TestSingleIDKeepsOwnersForExport(t *testing.T) {
	t.Parallel()
	fixture := testbed.NewFixture(t)
	fixture.AsUser()
	archive := buildTar(t, newDir("etc", 0), newFile("etc/program", "x").withOwner(42, 0o6755))
	fixture.OK("image", "import", fixture.Write("root.tar", string(archive)), "app")
	testbed.Equal(t, readSavedLayers(t, fixture, "app")[0]["etc/program"].formatOwnerAndMode(), "42:42 6755")

	// A layer without its archive is packed from the unpacked files, as a sandbox's changes are.
	store := openStore(fixture)
	stored, err := store.Get("app")
	testbed.Must(t, err)
	testbed.Must(t, os.Remove(filepath.Join(store.Layers.SideDir(stored.Layers[0]), "blob.json")))
	repacked := readSavedLayers(t, fixture, "app")[0]["etc/program"]
	testbed.Equal(t, repacked.formatOwnerAndMode(), "42:42 6755")
	testbed.Equal(t, repacked.PAXRecords["SCHILY.xattr.user.berth.owner"], "")

	// Root has another mapping, with subordinate ids.
	fixture.OK("image", "rm", "app")
	fixture.OK("image", "prune")
	fixture.OK("image", "import", "root.tar", "app")
	testbed.WaitUntil(t, "a chown during which the detached collector deletes nothing", func() bool {
		output, err := exec.Command("chown", "-R", "0:0", fixture.Home).CombinedOutput()
		t.Logf("chown: %s", output)
		return err == nil
	})
	remapped, err := store.Ensure(t.Context(), "app", nil)
	testbed.Must(t, err)
	testbed.Equal(t, remapped.MappingKey, idmap.DetectMapping().Key())
	testbed.Equal(t, readTree(t, fixture, "app")["etc/program"].formatOwnerAndMode(), "42:42 6755")
}

func TestImageWithManyLayersIsMergedAndSavedWhole(t *testing.T) {
	t.Parallel()
	fixture := testbed.NewFixture(t)
	var layers [][]byte
	for index := range layer.MaxChainLength + 1 {
		layers = append(layers, buildTar(t, newFile(fmt.Sprint("file", index), "x"), newFile(fmt.Sprint(".wh.file", index-2), "")))
	}
	fixture.OK("image", "import", writeLayout(t, fixture, nil, layers...), "app")
	testbed.Equal(t, fmt.Sprint(slices.Sorted(maps.Keys(readTree(t, fixture, "app")))), "[. file31 file32]")
	fixture.OK("image", "prune")
	testbed.Equal(t, len(readSavedLayers(t, fixture, "app")), len(layers))

	path := writeLayout(t, fixture, nil, slices.Repeat(layers[:1], 128)...)
	expectFailure(t, fixture, []string{"image", "import", path, "app"}, "128 layers, and the limit is 127")
}

func TestRemoveAndPrune(t *testing.T) {
	t.Parallel()
	fixture := testbed.NewFixture(t)
	imported := runForImage(t, fixture, "image", "import", fixture.Write("root.tar", string(buildTar(t, newFile("etc/file", "x")))), "app")
	testbed.Equal(t, fixture.OK("image", "tag", imported.ID[7:19], "docker.io/team/app:1"), "team/app:1\n")
	fixture.OK("image", "rm", "docker.io/library/app")
	expectFailure(t, fixture, []string{"image", "rm", "app"}, `there is no image "app"`)
	testbed.Contains(t, fixture.Berth("image", "prune").Stderr, "nothing to delete", "--all would also delete 1 unused image")
	testbed.Contains(t, fixture.OK("image", "prune", "--all", "--dry-run"), "team/app:1")
	testbed.Contains(t, fixture.Berth("image", "prune", "--all", "--older-than", "1h").Stderr, "nothing to delete")
	expectFailure(t, fixture, []string{"image", "prune", "--all"}, "this would delete 1 image", "--yes")
	testbed.Equal(t, readTree(t, fixture, "team/app:1")["etc/file"].content, "x")
	fixture.OK("image", "prune", "--all", "--yes")
	expectEmptyStore(t, fixture)
}
