package shell

import (
	"os"
	"testing"
)

func TestShellEntersARecreatedCwd(t *testing.T) {
	f := newFixture(t)
	f.run("cd sub")
	f.assertOutput("echo unchanged", "unchanged")
	requireNoError(t, os.Remove(f.getPath("work/sub")))
	requireNoError(t, os.MkdirAll(f.getPath("work/sub/recreated"), 0o700))
	f.assertOutput("ls", "recreated")
}

func TestShellEntersItsPreviousCwdWhenThatReplacesTheCurrentOne(t *testing.T) {
	f := newFixture(t)
	f.run("mkdir other; cd sub; touch marker")
	f.assertOutput("cd ../other && rmdir ../other && mv ../sub ../other; echo $?", "0")
	f.assertOutput("ls", "marker")
}
