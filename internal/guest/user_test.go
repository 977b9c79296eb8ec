package guest

import (
	"os"
	"path/filepath"
	"testing"
)

func TestAddedAccountGetsALineOfItsOwn(t *testing.T) {
	const rootLine, addedLine = "root:x:0:0::/root:/bin/sh", "berth:x:1000:100::/home/agent:/bin/sh\n"
	for content, expected := range map[string]string{
		"":              addedLine,
		rootLine:        rootLine + "\n" + addedLine,
		rootLine + "\n": rootLine + "\n" + addedLine,
	} {
		path := filepath.Join(t.TempDir(), "passwd")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := (account{uid: 1000, gid: 100}).addToPasswd(path, "/home/agent"); err != nil {
			t.Fatal(err)
		}
		if actual, _ := os.ReadFile(path); string(actual) != expected {
			t.Errorf("%q became %q, expected %q", content, actual, expected)
		}
	}
}
