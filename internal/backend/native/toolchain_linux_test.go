package native_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestToolchains(t *testing.T) {
	fixture := newFixture(t)
	home := filepath.Join(fixture.Dir, "home")
	path := ""
	for _, program := range []string{
		".pyenv/shims/t-pyenv", ".nvm/versions/node/v22/bin/t-nvm", ".cargo/bin/t-cargo", ".local/share/mise/installs/node/22/bin/t-mise",
		"miniforge/bin/t-conda", "sdk/go1/bin/t-go", "go/bin/t-gopath", "bin/t-private", "project/bin/t-project",
	} {
		testbed.Must(t, os.Chmod(fixture.Write(filepath.Join(home, program), "#!/bin/sh\nbasename $0\n"), 0o755))
		path += filepath.Dir(filepath.Join(home, program)) + ":"
	}
	for _, name := range []string{".rustup/toolchains/stable/lib", ".pyenv/versions/3/lib", "miniforge/conda-meta/history", "sdk/go1/pkg/tool/compile"} {
		fixture.Write(filepath.Join(home, name), "")
	}
	for _, name := range []string{
		".cargo/credentials.toml", ".cargo/config.toml", ".nvm/.npmrc", ".nvm/versions/node/v22/etc/npmrc", ".pyenv/versions/3/pip.conf", ".pyenv/.git/config",
		".config/mise/config.toml", "miniforge/.condarc", "miniforge/envs/a/.condarc", "go/src/private/main.go", ".npmrc", ".pypirc", ".ssh/id_ed25519",
	} {
		fixture.Write(filepath.Join(home, name), canary)
	}
	// A link where a sandbox might have put one leads nowhere.
	testbed.Must(t, os.Symlink(filepath.Join(home, ".ssh"), filepath.Join(home, "miniforge/lib")))

	fixture.Env = []string{"HOME=" + home, "PATH=" + path + "/usr/bin:/bin", "PYENV_ROOT=", "RUSTUP_HOME=", "CARGO_HOME=", "NVM_DIR=", "GOPATH="}
	programs := "t-pyenv t-nvm t-cargo t-mise t-conda t-go t-gopath"
	check := func() {
		t.Helper()
		testbed.Equal(t, fixture.OK("exec", "for p in "+programs+"; do $p; done"), strings.ReplaceAll(programs, " ", "\n")+"\n")
		fixture.OK("exec", `test -e "$RUSTUP_HOME/toolchains/stable/lib" -a -e "$PYENV_ROOT/versions/3/lib"`)
		testbed.Equal(t, fixture.OK("exec", buildCanarySearch("-R", home)), "")
	}
	check()
	assertFails(t, fixture, causeFalse, "command -v t-private t-project")
	assertFails(t, fixture, causeReadOnly, "touch "+home+"/.cargo/bin/new", "touch "+home+"/.pyenv/versions/new")

	fixture.OK("exec", "rm $PYENV_ROOT/shims/t-pyenv; touch $PYENV_ROOT/shims/new")
	if _, err := os.Stat(filepath.Join(home, ".pyenv/shims/new")); err == nil {
		t.Error("a rehash in the sandbox reached the host")
	}

	// Whoever starts it again, such as a service, need not have the creator's PATH.
	fixture.OK("stop")
	fixture.Env = []string{"PATH=/usr/bin:/bin"}
	check()
}
