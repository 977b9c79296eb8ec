package workspace

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth/internal/backend"
)

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// createProject writes files, which maps paths to contents, in a new directory.
func createProject(t *testing.T, files map[string]string) string {
	t.Helper()
	project, err := filepath.EvalSymlinks(t.TempDir())
	requireNoError(t, err)
	for name, content := range files {
		requireNoError(t, os.MkdirAll(filepath.Join(project, filepath.Dir(name)), 0o755))
		requireNoError(t, os.WriteFile(filepath.Join(project, name), []byte(content), 0o644))
	}
	return project
}

// readTree maps each path in project to its content, which is empty for a directory.
func readTree(t *testing.T, project string) map[string]string {
	t.Helper()
	tree := map[string]string{}
	requireNoError(t, fs.WalkDir(os.DirFS(project), ".", func(name string, _ fs.DirEntry, err error) error {
		content, _ := os.ReadFile(filepath.Join(project, name))
		tree[name] = string(content)
		return err
	}))
	return tree
}

// planProject plans the mounts of project with the store in storeDir, and none of the user's git settings.
func planProject(t *testing.T, project, storeDir string) Plan {
	t.Helper()
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	plan, err := PlanMounts(t.Context(), Request{Project: project, StoreDir: storeDir})
	requireNoError(t, err)
	return plan
}

// createRepository runs script in a new directory, and returns the path of name in it.
func createRepository(t *testing.T, name, script string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = createProject(t, nil)
	cmd.Env = append(cmd.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull, "EMAIL=test@example.com", "GIT_AUTHOR_NAME=a", "GIT_COMMITTER_NAME=a")
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v: %s", script, err, output)
	}
	return filepath.Join(cmd.Dir, name)
}

func TestPlanMountsShowsOnlyARepositoryThatPointsBack(t *testing.T) {
	const setup = "git init -q other; git -C other commit -q --allow-empty -m first; git -C other worktree add -q ../linked; mkdir project; "
	for script, expectedCount := range map[string]int{
		"rmdir project; git -C other worktree add -q ../project":      1,
		"echo 'gitdir: ../other/.git' >project/.git":                  0,
		"cp linked/.git project/.git":                                 0,
		"ln -s ../linked/.git project/.git":                           0,
		"git init -q .":                                               3,
		"git init -q .; echo project >.gitignore; touch project/file": 0,
	} {
		plan := planProject(t, createRepository(t, "project", setup+script), t.TempDir())
		if len(plan.RepositoryViews) != expectedCount {
			t.Errorf("%s: views = %+v, expected %d", script, plan.RepositoryViews, expectedCount)
		}
	}
}

func TestPlanMountsNeverShowsTheHomeDirectory(t *testing.T) {
	project := createRepository(t, "project", "git init -q .; mkdir project")
	t.Setenv("HOME", filepath.Dir(project))
	if plan := planProject(t, project, t.TempDir()); len(plan.RepositoryViews) > 0 {
		t.Errorf("views = %+v", plan.RepositoryViews)
	}
}

func TestPlanMountsStoresNoCredentialAndNoNamedFile(t *testing.T) {
	project := createRepository(t, "project", `echo secret >key; git init -q project; cd project
		git config core.excludesFile "$PWD/../key"; git remote add origin https://user:secret@example.com/a; git config http.extraHeader secret`)
	storeDir := t.TempDir()
	planProject(t, project, storeDir)
	stored := fmt.Sprint(readTree(t, storeDir))
	if strings.Contains(stored, "secret") || !strings.Contains(stored, "https://example.com/a") {
		t.Errorf("the store holds %s", stored)
	}
}

func TestPlanMountsRepairsAStoreThatHasSymlinks(t *testing.T) {
	project := createRepository(t, ".", "git init -q")
	storeDir := t.TempDir()
	outside := createProject(t, map[string]string{"file": "kept"})
	planProject(t, project, storeDir)
	paths, err := filepath.Glob(storeDir + "/own/*")
	requireNoError(t, err)
	for _, path := range paths {
		requireNoError(t, errors.Join(os.RemoveAll(path), os.Symlink(outside+"/file", path)))
	}
	requireNoError(t, CheckGuards(backend.Spec{Guards: planProject(t, project, storeDir).Guards}))
	if content := readTree(t, outside)["file"]; content != "kept" {
		t.Errorf("the link's target holds %q", content)
	}
}

func TestReftableRepositoryNeverHasACommondir(t *testing.T) {
	files := map[string]string{".git/config": "[extensions]\n\trefStorage = reftable\n"}
	project := createProject(t, files)
	expected := readTree(t, project)
	requireNoError(t, os.WriteFile(project+"/.git/commondir", []byte(version1Commondir), 0o644))
	watched := planProject(t, project, t.TempDir()).Watched
	if _, exists := readTree(t, project)[".git/commondir"]; exists {
		t.Error("the plan left a commondir")
	}
	requireNoError(t, os.WriteFile(project+"/.git/commondir", []byte("../other"), 0o644))
	RemoveForbiddenFiles(watched)
	if _, exists := readTree(t, project)[".git/commondir"]; exists {
		t.Error("the sandbox's commondir was kept")
	}
	requireNoError(t, RemovePlaceholders(project, func(string) bool { return false }))
	if actual := readTree(t, project); !maps.Equal(actual, expected) {
		t.Errorf("expected %q, got %q", expected, actual)
	}
}

func TestRemovePlaceholdersRestoresTheRepository(t *testing.T) {
	for name, files := range map[string]map[string]string{
		"no repository":       {"file": ""},
		"no hooks":            {".git/config": "", ".git/modules/a/config": ""},
		"nested repository":   {"a/.git/config": ""},
		"own hooks":           {".git/config": "", ".git/hooks/pre-commit": "true"},
		"own worktree config": {".git/config": "", ".git/config.worktree": "[core]\n"},
	} {
		t.Run(name, func(t *testing.T) {
			project := createProject(t, files)
			expected := readTree(t, project)
			planProject(t, project, t.TempDir())
			requireNoError(t, RemovePlaceholders(project, func(string) bool { return false }))
			if actual := readTree(t, project); !maps.Equal(actual, expected) {
				t.Errorf("expected %q, got %q", expected, actual)
			}
		})
	}
}

func TestRepairRewritesOnlyTheVersion1PlaceholderInPlace(t *testing.T) {
	project := createProject(t, map[string]string{
		".git/config": "", ".git/commondir": ".\n", ".git/modules/a/config": "", ".git/modules/a/commondir": "..",
	})
	before, err := os.Stat(project + "/.git/commondir")
	requireNoError(t, err)
	for _, expected := range []bool{true, false} {
		if needed, err := Repair(project); needed != expected || err != nil {
			t.Errorf("Repair = %t, %v; expected %t", needed, err, expected)
		}
	}
	after, err := os.Stat(project + "/.git/commondir")
	requireNoError(t, err)
	tree := readTree(t, project)
	if !os.SameFile(before, after) || tree[".git/commondir"] != "./\n" || tree[".git/modules/a/commondir"] != ".." {
		t.Errorf("same file: %t; tree: %q", os.SameFile(before, after), tree)
	}
}

func TestHashWatchedChangesWhenAFileIsReplaced(t *testing.T) {
	project := createProject(t, map[string]string{".git/config": "", ".git/config.lock": ""})
	watched := planProject(t, project, t.TempDir()).Watched
	initial := HashWatched(watched)
	requireNoError(t, os.WriteFile(project+"/.git/index", nil, 0o644))
	if HashWatched(watched) != initial {
		t.Error("writing the index changed the hash")
	}
	requireNoError(t, os.Rename(project+"/.git/config.lock", project+"/.git/config"))
	if HashWatched(watched) == initial {
		t.Error("replacing the config left the hash unchanged")
	}
}

func TestCheckGuardsRejectsASymlink(t *testing.T) {
	project := createProject(t, map[string]string{".git/config": ""})
	requireNoError(t, os.Symlink(t.TempDir(), project+"/.git/config.worktree"))
	guards := planProject(t, project, t.TempDir()).Guards
	if err := CheckGuards(backend.Spec{Project: project, Guards: guards}); err == nil || !strings.Contains(err.Error(), "symbolic link") {
		t.Errorf("CheckGuards = %v", err)
	}
}

func TestLocateFileUsesTheInnermostMount(t *testing.T) {
	dir := createProject(t, map[string]string{"mountinfo": "1 0 8:1 /@ / rw - btrfs a rw\n2 1 8:1 /@home /my\\040home rw - btrfs a rw\n"})
	mounts := readMounts(dir + "/mountinfo")
	for path, expected := range map[string]fileLocation{"/my home/a": {"8:1", "/@home/a"}, "/my homes/a": {"8:1", "/@/my homes/a"}} {
		if actual := locateFile(mounts, path); actual != expected {
			t.Errorf("locateFile(%q) = %v, expected %v", path, actual, expected)
		}
	}
}
