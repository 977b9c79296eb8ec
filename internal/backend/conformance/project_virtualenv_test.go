package conformance

import (
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestAppliedVirtualenvRunsOnBothSides(t *testing.T) {
	t.Parallel()
	testbed.NeedPrograms(t, "/usr/bin/python3")
	project := newProjectFixture(t, testbed.On(t, "native"), "echo .venv >>.gitignore")
	project.OK("exec", "--copy-cwd", "--include", ".venv", `/usr/bin/python3 -m venv --without-pip .venv
		printf '#!%s\nprint("ran")\n' "$(pwd -P)/.venv/bin/python" >.venv/bin/tool; chmod +x .venv/bin/tool`)
	project.OK("apply")
	testbed.Equal(t, project.runOnHost(". .venv/bin/activate; tool"), "ran\n")
	testbed.Equal(t, project.OK("diff"), "")
	testbed.Equal(t, project.OK("exec", ".venv/bin/tool; rm .venv/bin/tool"), "ran\n")
	project.OK("apply")
	project.runOnHost("test ! -e .venv/bin/tool")
}
