package workspace

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

func TestPlanMountsGuardsTheConfigOfEachSubmodule(t *testing.T) {
	for name, test := range map[string]struct{ project, submodules, script string }{
		"subdirectory":           {"main/package", "vendor/library", ""},
		"linked worktree":        {"linked", "vendor/library", ""},
		"named config":           {"main", "config library", ""},
		"config file in modules": {"main", "library vendor/library", "touch .git/modules/config"},
		"config file in parent":  {"main", "vendor/logs vendor/a/library", "touch .git/modules/vendor/config"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := createRepository(t, ".", `git init -q library; git -C library commit -q --allow-empty -m first; git init -q main; cd main
				for name in `+test.submodules+`; do git -c protocol.file.allow=always submodule -q add ../library $name; done
				mkdir package; git commit -qm first; git worktree add -q ../linked; `+test.script)
			plan := fmt.Sprint(planProject(t, filepath.Join(dir, test.project), t.TempDir()).Guards)
			for submodule := range strings.FieldsSeq(test.submodules) {
				if expected := ".git/modules/" + submodule + "/config"; !strings.Contains(plan, expected) {
					t.Errorf("the guards are %s, expected one at %s", plan, expected)
				}
			}
		})
	}
}
