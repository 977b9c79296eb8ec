package transfer_test

import (
	"archive/tar"
	"encoding/binary"
	"fmt"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

const accessACLName, defaultACLName = "system.posix_acl_access", "system.posix_acl_default"

// encodeACL returns the ACL of mode 0750 with read access for the user uid, as the value of an extended attribute.
func encodeACL(uid uint32) string {
	const version, noID = 2, ^uint32(0)
	const ownerTag, userTag, groupTag, maskTag, otherTag = 1, 2, 4, 0x10, 0x20
	entries := []struct {
		Tag, Permissions uint16
		ID               uint32
	}{{ownerTag, 7, noID}, {userTag, 4, uid}, {groupTag, 0, noID}, {maskTag, 5, noID}, {otherTag, 0, noID}}
	encoded, _ := binary.Append(binary.LittleEndian.AppendUint32(nil, version), binary.LittleEndian, entries)
	return string(encoded)
}

func TestImportKeepsACLsAndInheritsNone(t *testing.T) {
	t.Parallel()
	fixture := testbed.NewFixture(t)
	acl := encodeACL(0)
	lower := buildTar(t,
		newDir("etc", 0o755).withXattr(defaultACLName, acl), newFile("etc/plain", "x"),
		newFile("etc/shared", "x").withOwner(0, 0o750).withXattr(accessACLName, acl),
		newFile("etc/replaced", "x").withXattr(accessACLName, acl), newFile("etc/replaced", "x"),
		newFile("etc/unmapped", "x").withXattr(accessACLName, encodeACL(1<<30)))
	upper := buildTar(t, newFile("etc/new", "x"), newLink(tar.TypeLink, "etc/link", "etc/shared"))
	fixture.OK("image", "import", writeLayout(t, fixture, nil, lower, upper), "app")
	tree := readTree(t, fixture, "app")
	testbed.Equal(t, tree["etc"].PAXRecords["SCHILY.xattr."+defaultACLName], acl)
	for name, expected := range map[string]string{"etc/link": acl, "etc/plain": "", "etc/replaced": "", "etc/unmapped": "", "etc/new": ""} {
		if actual := tree[name].PAXRecords["SCHILY.xattr."+accessACLName]; actual != expected {
			t.Errorf("%s: got the ACL %q, expected %q", name, actual, expected)
		}
	}
}

func TestExportKeepsExtendedAttributes(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, testbed.NativeImage)
	const script = `import os
for directory in "/opt/shared", "/workspace/shared", os.path.expanduser("~/shared"):
    file = directory + "/file"
    if not os.path.exists(directory):
        os.mkdir(directory)
        for path in file, directory + "/plain":
            open(path, "w").close()
        os.setxattr(directory, "system.posix_acl_default", bytes.fromhex("%[1]x"))
        os.setxattr(file, "system.posix_acl_access", bytes.fromhex("%[1]x"))
        os.setxattr(file, "user.empty", b"")
        os.setxattr(file, "user.50%%25", b"\0\n\xff")
    for path in directory, file, directory + "/plain":
        print(path, oct(os.stat(path).st_mode), [(name, os.getxattr(path, name)) for name in sorted(os.listxattr(path))])
`
	command := "python3 <<'END'\n" + fmt.Sprintf(script, encodeACL(0)) + "END"
	expected := fixture.OK("exec", command)
	testbed.Contains(t, expected, accessACLName, defaultACLName, "user.empty")
	fixture.OK("snapshot", "save", "ready")
	fixture.OK("snapshot", "export", "ready", "localhost/app")
	const checkFiles = "ls /opt/shared /workspace/shared ~/shared >/dev/null && " // or the script would create them
	testbed.Equal(t, fixture.OK("exec", "--task", "exported", "--image", "localhost/app", checkFiles+command), expected)
}
