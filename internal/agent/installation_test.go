package agent

import (
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// createFiles returns a new directory with files. Content that starts with "-> " makes a symbolic link.
func createFiles(t *testing.T, files map[string]string) string {
	t.Helper()
	root, err := filepath.EvalSymlinks(t.TempDir())
	for name, content := range files {
		path := filepath.Join(root, name)
		if err == nil {
			err = os.MkdirAll(filepath.Dir(path), 0o700)
		}
		if target, isLink := strings.CutPrefix(content, "-> "); err == nil && isLink {
			err = os.Symlink(target, path)
		} else if err == nil {
			err = os.WriteFile(path, []byte(content), 0o700)
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	return root
}

func TestStoreInstallation(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only a Linux host's programs run in a sandbox")
	}
	const script, nvm, pnpm = "#!/usr/bin/env node\n", ".nvm/versions/node/v26/", ".local/share/pnpm/"
	const manifest = `{"dependencies": {"dep": "1"}, "optionalDependencies": {"absent": "1"}}`
	// The files of the host are those that are stored, and the others.
	for name, test := range map[string]struct{ stored, others map[string]string }{
		"native": {
			map[string]string{".local/share/codex/1.0": elfMagic},
			map[string]string{".local/bin/codex": "-> ../share/codex/1.0", ".local/share/codex/auth.json": "token"},
		},
		"native with helpers, behind a shim": {
			map[string]string{".codex/pkg/bin/codex": elfMagic, ".codex/pkg/codex-package.json": "{}", ".codex/pkg/path/rg": elfMagic},
			map[string]string{
				".local/bin/codex": "-> ../../.codex/pkg/bin/codex", ".codex/auth.json": "token", "bin/codex": "-> mise", "bin/mise": elfMagic,
			},
		},
		"nvm": {
			map[string]string{
				nvm + "bin/node": elfMagic, nvm + "lib/node_modules/@a/codex/cli.js": script, nvm + "lib/node_modules/@a/codex/package.json": manifest,
				nvm + "lib/node_modules/dep/index.js": "",
			},
			map[string]string{
				nvm + "bin/codex": "-> ../lib/node_modules/@a/codex/cli.js", nvm + "etc/npmrc": "token",
				nvm + "lib/node_modules/@a/codex/.npmrc": "token", nvm + "lib/node_modules/other/index.js": "",
			},
		},
		"pnpm": {
			map[string]string{
				pnpm + "s/a/node_modules/codex/cli.js": script, pnpm + "s/a/node_modules/codex/package.json": manifest,
				pnpm + "s/a/node_modules/dep": "-> ../../b/node_modules/dep", pnpm + "s/b/node_modules/dep/index.js": "",
			},
			map[string]string{pnpm + "codex": "#!/bin/sh\n  exec \"$basedir/node\"  \"$basedir/s/a/node_modules/codex/cli.js\" \"$@\"\n"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var expected, stored []string
			for path, content := range test.stored {
				test.others[path] = content
				expected = append(expected, path)
			}
			home := createFiles(t, test.others)
			t.Setenv("PATH", filepath.Join(home, "bin"))
			source := findInstallation(&codex, home)
			if source == nil {
				t.Fatal("found no installation")
			}
			programsDir := t.TempDir()
			version, err := storeInstallation(source, programsDir)
			if err != nil {
				t.Fatal(err)
			}
			_ = fs.WalkDir(os.DirFS(filepath.Join(programsDir, version, home)), ".", func(path string, entry fs.DirEntry, err error) error {
				if err == nil && !entry.IsDir() {
					stored = append(stored, path)
				}
				return err
			})
			slices.Sort(expected)
			if slices.Sort(stored); !slices.Equal(stored, expected) {
				t.Errorf("stored %q, expected %q", stored, expected)
			}
			if info, err := os.Stat(filepath.Join(programsDir, version, source.entry)); err != nil || info.Mode().Perm() != 0o755 {
				t.Errorf("the entry is %v (%v), expected mode 755", info, err)
			}
			if err := os.WriteFile(source.entry, []byte("an update"), 0o700); err != nil {
				t.Fatal(err)
			}
			if updated, err := storeInstallation(source, programsDir); err != nil || updated == version {
				t.Errorf("an update has version %s (%v), expected another than %s", updated, err, version)
			}
		})
	}
}
