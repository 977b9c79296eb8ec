package cli_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/berth/berth/internal/cli"
	"github.com/berth/berth/internal/testbed"
)

// page is a Markdown file of the manual.
type page struct {
	path string
	// prose is all but the blocks.
	prose  string
	blocks []block
}

// block is a fenced block.
type block struct {
	language, text string
	// precedingParagraph is the paragraph before it.
	precedingParagraph string
}

func (p page) name() string { return filepath.Base(p.path) }

func loadManual(t *testing.T) (pages []page) {
	paths, err := filepath.Glob("../../docs/*.md")
	testbed.Must(t, err)
	for _, path := range append(paths, "../../README.md", "../../CHANGELOG.md") {
		pages = append(pages, readPage(t, path))
	}
	return pages
}

func readPage(t *testing.T, path string) page {
	text, err := os.ReadFile(path)
	testbed.Must(t, err)
	p, parts := page{path: path}, strings.Split(string(text), "```")
	for i, part := range parts {
		if i%2 == 0 {
			p.prose += part
			continue
		}
		language, text, _ := strings.Cut(part, "\n")
		paragraphs := strings.Split(strings.TrimSpace(parts[i-1]), "\n\n")
		p.blocks = append(p.blocks, block{language, text, paragraphs[len(paragraphs)-1]})
	}
	return p
}

func TestDocsLinks(t *testing.T) {
	link, punctuation := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`), regexp.MustCompile(`[^\w -]`)
	readme := readPage(t, "../../README.md")
	for _, p := range loadManual(t) {
		if p.path != readme.path && !strings.Contains(readme.prose, p.name()+")") {
			t.Errorf("the README does not lead to %s", p.name())
		}
		for _, m := range link.FindAllStringSubmatch(p.prose, -1) {
			target := p.path
			if m[1] != "" {
				target = filepath.Join(filepath.Dir(p.path), m[1])
			}
			isAnchor := func(line string) bool {
				heading := strings.TrimSpace(punctuation.ReplaceAllString(strings.ToLower(line), ""))
				return strings.HasPrefix(line, "#") && strings.ReplaceAll(heading, " ", "-") == m[2]
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", p.name(), err)
			} else if m[2] != "" && !slices.ContainsFunc(strings.Split(readPage(t, target).prose, "\n"), isAnchor) {
				t.Errorf("%s: %s has no heading #%s", p.name(), target, m[2])
			}
		}
	}
}

// TestDocsVerbs checks the verbs and flags of the commands that are named in running text.
func TestDocsVerbs(t *testing.T) {
	mention, flag := regexp.MustCompile("`berth ([^`]+)`"), regexp.MustCompile(`--([a-z][a-z-]*)`)
	for _, p := range loadManual(t) {
		for _, m := range mention.FindAllStringSubmatch(p.prose, -1) {
			root := cli.Commands()
			root.InitDefaultCompletionCmd()
			cmd, rest, err := root.Find(strings.Fields(m[1]))
			if err != nil || cmd.HasSubCommands() && len(rest) > 0 && rest[0][0] >= 'a' {
				t.Errorf("%s: %s has an unknown verb", p.name(), m[0])
				continue
			}
			cmd.InitDefaultHelpFlag()
			ownArgs, _, _ := strings.Cut(m[1], " -- ")
			for _, name := range flag.FindAllStringSubmatch(ownArgs, -1) {
				if cmd.Flag(name[1]) == nil {
					t.Errorf("%s: %s has the unknown flag %s", p.name(), m[0], name[0])
				}
			}
		}
	}
}

func TestDocsGoCompiles(t *testing.T) {
	t.Parallel()
	for _, p := range loadManual(t) {
		testbed.CompileGoBlocks(t, p.path)
	}
}
