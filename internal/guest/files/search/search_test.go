package search

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/berth/berth/internal/guest/environ"
	"github.com/berth/berth/internal/guest/proc"
	_ "github.com/berth/berth/internal/rapidseed"
	"github.com/berth/berth/internal/wire"
)

func createTree(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func runSearch(t *testing.T, dir string, req wire.SearchRequest) wire.SearchResult {
	t.Helper()
	res, err := Run(t.Context(), Job{SearchRequest: req, Root: dir, IsDir: true, Gate: proc.NewGate(), Secrets: new(environ.Values)})
	if err != nil {
		t.Fatal(err)
	}
	return res
}

func listPaths(res wire.SearchResult) (paths []string) {
	for _, m := range res.Matches {
		paths = append(paths, string(m.Path))
	}
	return paths
}

func newPatternGenerator(depth int) *rapid.Generator[string] {
	atom := rapid.SampledFrom([]string{"a", "b", "ab", "ba b", "K", "é", "任", ".", `\w`, `\s`, "[^a]", "^", "$", `\b`, `\B`, "(?i:k)", "(?i:aÉ)", "(?s:.)", "(?i:aB)", "(bb|ka)"})
	if depth == 0 {
		return atom
	}
	return rapid.Custom(func(t *rapid.T) string {
		form := rapid.SampledFrom([]string{"%s%s", "%s%s", "(%s|%s)", "(%s)*%s", "(%s)+%s", "%s(%s)?", "(%s){2}%.0s", "%s%.0s"}).Draw(t, "form")
		return fmt.Sprintf(form, newPatternGenerator(depth-1).Draw(t, "left"), newPatternGenerator(depth-1).Draw(t, "right"))
	})
}

// listMatchingLines lists the lines that a matcher finds.
func listMatchingLines(m matcher, text string) (found []string) {
	for rest := []byte(text); ; {
		hit := m.find(rest)
		if hit < 0 {
			return found
		}
		found = append(found, string(rest[strings.LastIndexByte(string(rest[:hit]), '\n')+1:findLineEnd(rest, hit)]))
		rest = rest[findLineEnd(rest, hit):]
	}
}

func assertMatchesRegexp(t interface{ Fatalf(string, ...any) }, source string, texts ...string) {
	p, err := compilePattern(wire.SearchRequest{Pattern: source})
	if err != nil {
		t.Fatalf("%v", err)
	}
	m, oracle := p.newMatcher(), regexp.MustCompile(source)
	for _, text := range texts {
		var expected []string
		for line := range strings.Lines(text) {
			if body := strings.TrimSuffix(line, "\n"); oracle.MatchString(body) || oracle.MatchString(strings.TrimSuffix(body, "\r")) {
				expected = append(expected, line)
			}
		}
		if got := listMatchingLines(m, text); !slices.Equal(got, expected) {
			t.Fatalf("%q in %.200q: got %.200q, expected %.200q", source, text, got, expected)
		}
	}
}

func TestMatchesAsRegexpDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringOfN(rapid.RuneFrom([]rune("aaabb kK\u212aéÉ任\n\n\r")), 0, 60, -1)
		assertMatchesRegexp(t, newPatternGenerator(rapid.IntRange(0, 3).Draw(t, "depth")).Draw(t, "pattern"),
			rapid.SliceOfN(text, 20, 20).Draw(t, "texts")...)
	})
}

func TestAutomatonOutgrowsItsTable(t *testing.T) {
	var text strings.Builder
	for i := range 20000 {
		fmt.Fprintf(&text, "%b\n", i*7919)
	}
	assertMatchesRegexp(t, "1[01]{12}$", text.String())
}

func TestCluesAreFoundAcrossBlocks(t *testing.T) {
	for pad := blockSize - 12; pad < blockSize+2; pad++ {
		text := strings.Repeat("\n", pad) + "DeadLine\nfixme\n"
		assertMatchesRegexp(t, "(?i)deadline", text)
		assertMatchesRegexp(t, "fixme|DeadLine", text)
	}
}

func TestPagesAddUp(t *testing.T) {
	files, expected := map[string]string{}, []string{}
	for i := range 200 {
		name, lines := fmt.Sprintf("d%d/f%03d", i/50, i), []string{""}
		for n := 1; n <= i%9*3; n++ {
			lines = append(lines, fmt.Sprint([]string{"miss", "hit"}[(n*n+i)%3%2], n, strings.Repeat(" ", i%2*20_000)))
		}
		for n, line := range lines {
			if strings.HasPrefix(line, "hit") {
				expected = append(expected, fmt.Sprintf("%s:%d %.6q", name, n, lines[max(1, n-2):min(len(lines), n+3)]))
			}
		}
		files[name] = strings.Join(lines[1:], "\n")
	}
	dir := createTree(t, files)
	var got []string
	for len(got) < len(expected) {
		res := runSearch(t, dir, wire.SearchRequest{Pattern: `hit\d`, Context: 2, Offset: len(got), Limit: 97})
		if res.Total != len(expected) || len(res.Matches) == 0 {
			t.Fatalf("%d matches of %d, expected %d in all", len(res.Matches), res.Total, len(expected))
		}
		for _, m := range res.Matches {
			got = append(got, fmt.Sprintf("%s:%d %.6q", m.Path, m.Line, slices.Concat(m.Before, []string{m.Text}, m.After)))
		}
	}
	for i := range expected {
		if got[i] != expected[i] {
			t.Fatalf("match %d: got %s, expected %s", i, got[i], expected[i])
		}
	}
}

func TestGlobs(t *testing.T) {
	dir := createTree(t, map[string]string{"a.go": "", "A.ts": "", "src/b.go": "", "src/x/c.js": "", "lib/src/d.go": ""})
	for glob, expected := range map[string]string{
		"*.go": "a.go lib/src/d.go src/b.go", "*.{js,ts}": "A.ts src/x/c.js", "!*.go": "A.ts src/x/c.js", "src/": "src/b.go src/x/c.js",
		"./*.go": "a.go", "**/src/*.go": "lib/src/d.go src/b.go", dir + "/src/*": "src/b.go",
	} {
		if got := strings.Join(listPaths(runSearch(t, dir, wire.SearchRequest{Glob: glob, Limit: 10})), " "); got != expected {
			t.Errorf("%s: got %q, expected %q", glob, got, expected)
		}
	}
}

func TestIgnoresAsGitDoes(t *testing.T) {
	files := map[string]string{
		".gitignore":     "# note\n*.log\n!keep.log\n/top\nbuild/\ndocs/**\n!docs/index\na/**/z\n\\#hash\n\\!bang\nspace  \n*.py[co]\n{x,y}\nsub/mid\r\n",
		"sub/.gitignore": "!again.log\n/local\n",
	}
	for name := range strings.FieldsSeq("x.log keep.log top sub/top build/f sub/build lib/build/keep.log docs/a docs/index docs/d/index a/z a/b/c/z b/a/z #hash !bang space m.pyc m.py {x,y} x sub/mid lib/sub/mid sub/again.log sub/other.log sub/local sub/d/local excluded") {
		files[name] = ""
	}
	files[".git/info/exclude"] = "excluded\n"
	dir := createTree(t, files)
	const expected = ".gitignore b/a/z docs/index keep.log lib/sub/mid m.py sub/.gitignore sub/again.log sub/build sub/d/local sub/top x"
	if got := strings.Join(listPaths(runSearch(t, dir, wire.SearchRequest{Limit: 100})), " "); got != expected {
		t.Errorf("got  %s\nexpected %s", got, expected)
	}
	subdirResult := runSearch(t, dir+"/sub", wire.SearchRequest{Limit: 100})
	if got := strings.Join(listPaths(subdirResult), " "); got != ".gitignore again.log build d/local top" {
		t.Errorf("below the repository's top: got %s", got)
	}
	if _, err := exec.LookPath("git"); err == nil {
		git := exec.Command("sh", "-c", "git init -q && git -c core.excludesFile=/dev/null ls-files --others --exclude-standard")
		git.Dir, git.Env = dir, []string{"PATH=" + os.Getenv("PATH")}
		if out, err := git.Output(); err != nil || strings.Join(strings.Fields(string(out)), " ") != expected {
			t.Errorf("git keeps %q, %v", out, err)
		}
	}
}

func TestBadSearchesAreRefused(t *testing.T) {
	for _, req := range []wire.SearchRequest{
		{Pattern: "(?=a)", Limit: 1}, {Pattern: `a\nb`, Limit: 1}, {Glob: "[", Limit: 1}, {Limit: -1}, {Limit: 1, Offset: -1},
		{Limit: 1, Context: 51}, {Pattern: "a", Limit: 1, NewestFirst: true},
	} {
		if _, err := Run(t.Context(), Job{SearchRequest: req}); !errors.Is(err, wire.Invalid) {
			t.Errorf("%+v: got %v", req, err)
		}
	}
}

func TestAPanicFailsOnlyTheSearch(t *testing.T) {
	// with no Secrets
	job := Job{Pattern: "a", Limit: 1, Root: createTree(t, map[string]string{"f": "a\n"}), IsDir: true, Gate: proc.NewGate()}
	if _, err := Run(t.Context(), job); err == nil || !strings.HasPrefix(err.Error(), "guest fault: ") {
		t.Errorf("got %v", err)
	}
}
