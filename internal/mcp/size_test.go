package mcp_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/berth/berth/internal/mcp"
	"github.com/berth/berth/internal/testbed"
)

// clientLimit is the size in bytes from which Codex truncates a result.
const clientLimit = 40_000

// sizedResult has the fields of all the tools that return long results.
type sizedResult struct {
	Output, Content, Diff string
	ExitCode              *int   `json:"exit_code"`
	FullOutputPath        string `json:"full_output_path"`
	NextOffset            int    `json:"next_offset"`
	NextColumn            int    `json:"next_column"`
	DiffTruncated         bool   `json:"diff_truncated"`
	Matches               []struct{ Line int }
	Files, Processes      []any
	Notices               []string
}

// callWithinLimit makes a call whose encoded result must be under clientLimit.
func (c client) callWithinLimit(tool string, a args) (result sizedResult) {
	c.Helper()
	text := c.callForText(false, tool, a)
	if len(text) >= clientLimit {
		c.Fatalf("%s %.200s returned %d bytes", tool, fmt.Sprint(a), len(text))
	}
	testbed.Must(c, json.Unmarshal([]byte(text), &result))
	return result
}

// readAllPages follows next_offset from firstOffset to the last page.
func (c client) readAllPages(tool string, a args, firstOffset int) (pages []sizedResult) {
	c.Helper()
	for a["offset"] = firstOffset; len(pages) == 0 || a["offset"] != 0; {
		page := c.callWithinLimit(tool, a)
		pages = append(pages, page)
		a["offset"] = page.NextOffset
	}
	return pages
}

// readAllLines returns a file's content, without the line numbers.
func (c client) readAllLines(path string) string {
	c.Helper()
	var content strings.Builder
	for _, page := range c.readAllPages("read_file", args{"path": path}, 1) {
		for line := range strings.Lines(page.Content) {
			_, text, _ := strings.Cut(line, "|")
			content.WriteString(text)
		}
	}
	return content.String()
}

func TestResultsFitAndPagesAreComplete(t *testing.T) {
	t.Parallel()
	session, fixture := connectToProject(t)
	for name, unit := range map[string]string{"ASCII": "abcd", "escapes": "\"\\\t\"", "control": "\x1b\x01\x02\x03", "multibyte": "語\u2028😀"} {
		// 300 lines of 4-byte units are under the limit until they are encoded.
		for _, lineCount := range []int{300, 500} {
			t.Run(fmt.Sprint(name, lineCount), func(t *testing.T) {
				c := client{t, session.ClientSession}
				content := "head\n" + strings.Repeat(strings.Repeat(unit, 25)+"\n", lineCount) + "tail\n"
				fixture.Write("data", content)
				testbed.Equal(t, c.readAllLines("data") == content, true)

				const command = "cat data; (exit 7)"
				jobID := c.call("terminal", args{"command": command, "background": true}, "session_id")
				for tool, a := range map[string]args{
					"terminal":     {"command": command},
					"execute_code": {"code": command, "language": "shell"},
					"process":      {"action": "wait", "session_id": jobID},
				} {
					result := c.callWithinLimit(tool, a)
					testbed.Equal(t, *result.ExitCode, 7)
					testbed.Equal(t, strings.HasPrefix(result.Output, "head\n") && strings.HasSuffix(result.Output, "\ntail\n"), true)
					if tool != "process" && result.Output != content {
						testbed.Equal(t, c.readAllLines(result.FullOutputPath) == content, true)
					}
				}
				var log strings.Builder
				for _, page := range c.readAllPages("process", args{"action": "log", "session_id": jobID, "limit": 5000}, 0) {
					log.WriteString(page.Output)
				}
				testbed.Equal(t, log.String() == content, true)

				matchCount := 0
				for _, page := range c.readAllPages("search_files", args{"pattern": ".", "path": "data", "limit": 400, "context": 1}, 0) {
					for _, match := range page.Matches {
						matchCount++
						testbed.Equal(t, match.Line, matchCount)
					}
				}
				testbed.Equal(t, matchCount, lineCount+2)
				edit := args{"path": "data", "old_string": unit, "new_string": "x" + unit, "replace_all": true}
				testbed.Equal(t, c.callWithinLimit("patch", edit).DiffTruncated, true)
			})
		}
	}
}

func TestOversizedItemsFit(t *testing.T) {
	t.Parallel()
	c, fixture := connectToProject(t)
	line := strings.Repeat("\x01語\"", 30_000)
	fixture.Write("minified", "first\n"+line+"\nlast\n")
	var joined strings.Builder
	for column := 1; column > 0; {
		page := c.callWithinLimit("read_file", args{"path": "minified", "offset": 2, "column": column})
		joined.WriteString(strings.TrimSuffix(strings.TrimPrefix(page.Content, "2|"), "\n"))
		column = page.NextColumn
	}
	testbed.Equal(t, joined.String() == line, true)

	context := strings.Repeat(strings.Repeat("\x01", 500)+"\n", 50)
	fixture.Write("wide", context+"match\n"+context)
	testbed.Equal(t, c.callWithinLimit("search_files", args{"pattern": "match", "path": "wide", "context": 50}).Matches[0].Line, 51)

	var sections strings.Builder
	for i := range 400 {
		fmt.Fprintf(&sections, "*** Add File: many/%0150d\n+x\n", i)
	}
	c.callWithinLimit("patch", args{"patch": "*** Begin Patch\n" + sections.String() + "*** End Patch"})
	fileCount := 0
	for _, page := range c.readAllPages("search_files", args{"pattern": "*", "target": "files", "path": "many", "limit": 1000}, 0) {
		fileCount += len(page.Files)
	}
	testbed.Equal(t, fileCount, 400)

	for range 40 {
		c.call("terminal", args{"command": ": '" + strings.Repeat("\x01", 300) + "'", "background": true})
	}
	jobCount := 0
	for _, page := range c.readAllPages("process", args{"action": "list", "limit": 100}, 0) {
		jobCount += len(page.Processes)
	}
	testbed.Equal(t, jobCount, 40)
}

func TestAddedToolsFit(t *testing.T) {
	t.Parallel()
	fixture := testbed.NewFixture(t)
	server := httptest.NewServer(mcp.Handler(t.Context(), func(*http.Request) mcp.Options {
		return mcp.Options{Sandbox: fixture.Options(), Tools: []mcp.Tool{
			mcp.NewTool("dump", "Returns too much.", mcp.EffectRead, func(context.Context, struct{}) (args, error) {
				return args{"output": "head" + strings.Repeat("\x01", 100_000) + "tail", "files": make([]int, 50_000), "exit_code": 7}, nil
			}),
		}}
	}))
	t.Cleanup(server.Close)
	result := connectClient(t, &sdk.StreamableClientTransport{Endpoint: server.URL}).callWithinLimit("dump", args{})
	testbed.Contains(t, result.Output, "head", "TRUNCATED", "tail")
	testbed.Contains(t, fmt.Sprint(*result.ExitCode, result.Notices), "7", "files", "output")
}

func TestSavedOutputFilesAreBounded(t *testing.T) {
	t.Parallel()
	session, _ := connectToProject(t)
	c := client{t, session.ClientSession}
	// Earlier sessions have left 110 files, some of which are not text.
	c.sh(`cd /tmp; for name in {a..k}{a..j}; do printf '\0\377' >berth-output-aaaaaaaaaa$name.log; done; : >berth-output-mine.log
		touch -t 200001010000 berth-output-*; touch -t 200101010000 berth-output-aaaaaaaaaaaa.log`)
	result := c.callWithinLimit("terminal", args{"command": `head -c 20000 /dev/zero | tr '\0' '\1'`})
	testbed.Equal(t, strings.TrimSpace(c.sh("ls /tmp/berth-output-????????????.log | wc -l")), "100")
	testbed.Equal(t, strings.TrimSpace(c.sh("cat "+result.FullOutputPath+" berth-output-{mine,aaaaaaaaaaaa}.log | wc -c")), "20002")
}
