package shell

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth/internal/guest/environ"
	"github.com/berth/berth/internal/wire"
)

// releasedCheckpoint is as Berth 1.0 wrote it, with a placeholder for a value that is no secret.
const releasedCheckpoint = `{"format":1,"cwd":"\"/workspace\"","umask":"0022","vars":[
{"name":"PATH","attrs":"x","values":["\"\\x00ROOT\\x00/bin:/usr/bin\""]},
{"name":"ROOT","attrs":"x","values":["\"\\x00ROOT\\x00\""]},{"name":"TERM","values":["\"dumb\""]}],
"functions":"\"clean () \\n{ \\n    echo \\x00ROOT\\x00/tmp\\n}\\nother () \\n{ \\n    :\\n}\\n\"","applied":{"ROOT":""}}`

func TestReleasedCheckpointOpensWithoutItsVariable(t *testing.T) {
	path := filepath.Join(t.TempDir(), "default.json")
	if err := os.WriteFile(path, []byte(releasedCheckpoint), 0o600); err != nil {
		t.Fatal(err)
	}
	var store environ.Store
	reopen := func() string {
		s, err := loadCheckpoint(path, store.Current())
		if err != nil {
			t.Fatal(err)
		}
		s, _, _ = s.withEnv(store.Current())
		if err := saveCheckpoint(path, s, store.Current()); err != nil {
			t.Fatal(err)
		}
		return bash{}.buildRestoreScript(s)
	}
	expect := func(script string, parts ...string) {
		t.Helper()
		for _, part := range parts {
			if !strings.Contains(script, part) {
				t.Errorf("%q is not in the script:\n%s", part, script)
			}
		}
	}
	script := reopen()
	expect(script, "PATH='/usr/bin'", "-x TERM=", "other ()")
	if strings.Contains(script, "clean") {
		t.Errorf("clean was restored without its value:\n%s", script)
	}

	// Once the value has been supplied, the checkpoint holds it literally.
	store.Update([]wire.Variable{{Name: "ROOT", Value: []byte("/workspace")}})
	reopen()
	store.Update(nil)
	expect(reopen(), "PATH='/workspace/bin:/usr/bin'", "echo /workspace/tmp", "other ()")
}
