package api

import (
	osexec "os/exec"
	"strconv"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestWriteTreeTakesAnyTarArchive(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	c := serveSite(t, fixture)
	c.call(201, "POST /sandboxes", object{"task": "t"})
	for _, name := range []string{"a/deep/one", "a/two", "b/three", "top"} {
		fixture.Write(name, name)
	}
	runOnHost := func(script string) string {
		cmd := osexec.Command("sh", "-ec", script)
		cmd.Dir = fixture.Dir
		out := testbed.Run(t, cmd)
		if out.Code != 0 {
			t.Fatalf("%s: %s", script, out.Stderr)
		}
		return out.Stdout
	}
	runOnHost("git init -q; git add .; git -c user.name=test -c user.email=test@example.com commit -qm test; ln top b/link")
	const everything = "./a/deep/one a/deep/one\n./a/two a/two\n./b/three b/three\n./top top\n"
	for i, test := range []struct{ command, expected string }{
		{"git archive HEAD", everything},
		{"git archive HEAD b", "./b/three b/three\n"},
		{"tar c a top b/three", everything},
		{"tar c top b", "./b/link top\n./b/three b/three\n./top top\n"},
		{"tar c a/deep a/two", "./a/deep/one a/deep/one\n./a/two a/two\n"},
		{"tar c --format=posix a/deep/one", "./a/deep/one a/deep/one\n"},
		{"tar c a", "./deep/one a/deep/one\n./two a/two\n"},
		{"tar c -C a .", "./deep/one a/deep/one\n./two a/two\n"},
	} {
		directory := "tree" + strconv.Itoa(i)
		c.call(200, "PUT /sandboxes/t/files/tree?path="+directory, runOnHost(test.command))
		actual := c.sh("t", `(cd `+directory+`; find . -type f | sort | while read -r f; do echo "$f $(cat "$f")"; done)`)
		if actual != test.expected {
			t.Errorf("%s: got %q, expected %q", test.command, actual, test.expected)
		}
	}
	c.expectRefusal(400, "invalid", "PUT /sandboxes/t/files/tree?path=bad", runOnHost("tar c a top | head -c 700"), "tar archive")
	c.expectRefusal(400, "invalid", "PUT /sandboxes/t/files/tree?path=bad", runOnHost("tar cP top ../work/a"), "outside its destination")
}
