package transfer_test

import (
	"os/exec"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

const describeFiles = `find . -type f | sort | xargs -I{} sh -c 'stat -c "%n %a %h %s %Y" {}; cksum <{}'`

func runScript(t *testing.T, dir, script string) string {
	t.Helper()
	cmd := exec.Command("bash", "-ec", script)
	cmd.Dir = dir
	outcome := testbed.Run(t, cmd)
	testbed.Equal(t, outcome, testbed.Outcome{Stdout: outcome.Stdout})
	return outcome.Stdout
}

func TestImportKeepsHoles(t *testing.T) {
	t.Parallel()
	fixture := testbed.NewFixture(t)
	// The old format needs further blocks for more than four extents, and another header for a long name.
	runScript(t, fixture.Dir, `mkdir -p root/dir; cd root; long=dir/$(printf %0120d 0); truncate -s 8M a-empty $long
		for block in 0 3 5 7 9 11 900; do echo $block | dd of=$long bs=4K seek=$block conv=notrunc status=none; done
		seq 1000 >b-plain; ln -s b-plain c-link; truncate -s 4M last; echo end >>last; ln last linked; chmod 640 last`)
	expected := runScript(t, fixture.Dir+"/root", describeFiles)
	for name, format := range map[string]string{
		"gnu": "--format=gnu", "pax-0.0": "--format=posix --sparse-version=0.0",
		"pax-0.1": "--format=posix --sparse-version=0.1", "pax-1.0": "--format=posix --sparse-version=1.0",
	} {
		t.Run(name, func(t *testing.T) {
			runScript(t, fixture.Dir, "tar --sparse --sort=name -C root -cf root.tar "+format+" .")
			fixture.OK("image", "import", "root.tar", name)
			store := openStore(fixture)
			stored, err := store.Get(name)
			testbed.Must(t, err)
			layerDir := store.Layers.Path(stored.Layers[0])
			testbed.Equal(t, runScript(t, layerDir, describeFiles), expected)
			testbed.Equal(t, runScript(t, layerDir, `find . -type f -printf '%k %p\n' | awk '$1 > 100'`), "")
		})
	}
	runScript(t, fixture.Dir, "tar --sparse -C root -c dir | head -c 8000 >truncated.tar")
	expectFailure(t, fixture, []string{"image", "import", "truncated.tar", "truncated"}, "the archive is truncated")
}

func TestSaveAndImportKeepHoles(t *testing.T) {
	t.Parallel()
	fixture := testbed.NewFixture(t)
	// The archive has no sparse entry, as after an export. A file with an attribute, or without its parent's entry, takes another path.
	runScript(t, fixture.Dir, `mkdir -p root/etc root/implicit; cd root; truncate -s 3M etc/empty etc/trailing etc/leading
		echo end >>etc/leading; echo start | dd of=etc/trailing conv=notrunc status=none; seq 100000 >etc/dense
		cp etc/leading implicit/file; tar -cf ../root.tar etc implicit/file
		cp etc/trailing etc/owned; tar -rf ../root.tar --owner=:70000 etc/owned`)
	fixture.OK("image", "import", "root.tar", "original")
	fixture.OK("image", "save", "original", "--output", "saved.tar")
	other := testbed.NewFixture(t)
	other.OK("image", "import", fixture.Dir+"/saved.tar", "copy")
	store := openStore(other)
	stored, err := store.Get("copy")
	testbed.Must(t, err)
	layerDir := store.Layers.Path(stored.Layers[0])
	testbed.Equal(t, runScript(t, layerDir, describeFiles), runScript(t, fixture.Dir+"/root", describeFiles))
	testbed.Equal(t, runScript(t, layerDir, `find . -type f -printf '%k %p\n' | awk '$1 > 100 { print $2 }'`), "./etc/dense\n")
}
