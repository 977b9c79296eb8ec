package native_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/berth/berth/internal/image"
	"github.com/berth/berth/internal/testbed"
)

// runOnEachNative runs a test without an image and with one.
func runOnEachNative(t *testing.T, test func(*testing.T, *testbed.Fixture)) {
	t.Parallel()
	testbed.EachIf(t, func(target testbed.Target) bool { return target.Name == "native" || target.Name == testbed.NativeImage }, test)
}

func TestImageRootHasOnlyAContainersPrivileges(t *testing.T) {
	fixture := newImageFixture(t)
	capabilities := "00000000800405fb"
	if os.Getuid() == 0 {
		capabilities = "00000000000405fb" // without CAP_SETFCAP
	}
	const none = "0000000000000000"
	testbed.Equal(t, fixture.OK("exec", `awk '/^(Cap|Seccomp:)/ {printf "%s ", $2}' /proc/self/status`),
		none+" "+capabilities+" "+capabilities+" "+capabilities+" "+none+" 2 ")
	testbed.Equal(t, fixture.OK("exec", `awk '/^CapBnd/ {print $2}' /proc/1/task/*/status | sort -u`), capabilities+"\n")

	// None of these would change the host if it were let through.
	const findWritable = `find /proc/sys /sys/kernel /sys/fs /proc/sysrq-trigger /proc/irq -writable 2>/dev/null; find /dev -type b`
	testbed.Equal(t, fixture.OK("exec", findWritable), "")
	assertFails(t, fixture, causeFalse, "test -w /.berth/bin/berth-guest", "test -w /.berth/run", "test -w /.berth",
		"test -s /proc/kcore", "grep . /proc/keys", "readlink /proc/1/fd/3", "readlink /proc/1/exe")
	assertFails(t, fixture, "Permission denied", ": </proc/1/mem", "cat /proc/1/environ")
	assertFails(t, fixture, causeReadOnly, "chmod +r /dev/null", "chmod +r /proc/cpuinfo")
	assertFails(t, fixture, causeNotPermitted, "unshare --user true", "mknod /opt/null c 1 3")
	testbed.Equal(t, fixture.OK("exec", `awk '$6 !~ /nosuid/ {print $5}' /proc/self/mountinfo`), "/\n")
}

func TestImageRootLeavesNoPrivilegedFile(t *testing.T) {
	testbed.NeedRoot(t)
	fixture := newImageFixture(t)
	data := filepath.Dir(fixture.Write("data/script.py", `import ctypes, os, struct
open("path", "w"); os.chmod("path", 0o4755)
open("nofollow", "w"); assert ctypes.CDLL(None).fchmodat(-100, b"nofollow", 0o4755, 0x100) == 0
os.fchmod(os.open("descriptor", os.O_CREAT), 0o4755)
os.open("created", os.O_CREAT, 0o4777)
os.write(os.open("written", os.O_CREAT | os.O_WRONLY, 0o4777), b"content")
open("linked", "w"); os.symlink(os.path.abspath("linked"), "/opt/link"); os.chmod("/opt/link", 0o4755); os.remove("/opt/link")
try: os.setxattr("path", "security.capability", struct.pack("<5I", 0x02000001, 1 << 7, 0, 0, 0))
except PermissionError: print("no capability")
`))
	fixture.OK("create", "--volume", data+":/data")
	const script = "python3 -S /data/script.py && stat -c %a path nofollow descriptor created linked && cat written"
	testbed.Equal(t, fixture.OK("exec", "cd /srv && "+script), "no capability\n4755\n4755\n4755\n4755\n4755\ncontent")
	testbed.Equal(t, fixture.OK("exec", "cd /data && "+script), "no capability\n755\n755\n755\n755\n755\ncontent")
	assertFails(t, fixture, "Invalid cross-device link", "ln /srv/path /data/hard")

	// Another user's file loses the bit when it becomes root's.
	fixture.OK("exec", "install -o 1 /dev/null other && setpriv --reuid 1 chmod 4755 other && chown 0 other && cp -a /srv/path copy")
	testbed.Equal(t, fixture.OK("exec", "find /data -perm /4000"), "")
}

func TestLinksInTheRootMoveNoMask(t *testing.T) {
	fixture := newFixture(t)
	importImage(t, fixture, "bare", image.Config{})
	fixture.Write(filepath.Join(fixture.Home, ".env"), "OTHER="+canary)
	fixture.OK("exec", "--image", "bare", "ln -s /opt/elsewhere /data && ln -s /.berth/bin /guest")

	assertRejected(t, fixture.Berth("recreate", "--volume", fixture.Dir+":/guest"), "/guest", "/.berth/bin")
	fixture.OK("recreate", "--volume", filepath.Dir(fixture.Home)+":/data")
	testbed.Equal(t, fixture.OK("exec", "ls /opt/elsewhere; ls -A /opt/elsewhere/state"), "state\nwork\n")
}
