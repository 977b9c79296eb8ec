package mcp_test

import (
	"bytes"
	"image"
	"image/png"
	"math"
	"path/filepath"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/berth/berth/internal/testbed"
)

var malformedInputCases = map[string]func(client, *testbed.Fixture){
	"values in the wrong type": func(c client, _ *testbed.Fixture) {
		testbed.Equal(c, c.call("terminal", args{"command": "sleep 600", "timeout": "0.05", "background": "False", "pty": ""}, "exit_code"), "124")
		testbed.Equal(c, c.call("read_file", args{"path": "/etc/passwd", "offset": "2", "limit": "1.0"}, "next_offset"), "3")
		testbed.Equal(c, c.call("execute_code", args{"code": "print(1)", "language": ""}, "output"), "1\n")
		testbed.Contains(c, c.callForText(true, "read_file", args{"path": "a", "limit": "1.5"}), "must be a JSON integer")
		testbed.Contains(c, c.callForText(true, "search_files", args{"pattern": "*.py"}), `target "files"`)
	},
	"the largest offset": func(c client, _ *testbed.Fixture) {
		testbed.Equal(c, c.call("search_files", args{"pattern": "^root", "path": "/etc/passwd", "offset": math.MaxInt}, "total_count", "matches"), "1 []")
	},
	"results stay small": func(c client, _ *testbed.Fixture) {
		id := c.call("terminal", args{"command": "head -c 40000 /dev/zero", "background": true}, "session_id")
		for _, text := range []string{
			c.callForText(false, "terminal", args{"command": "head -c 40000 /dev/zero"}),
			c.callForText(false, "process", args{"action": "wait", "session_id": id}),
			c.callForText(true, "process", args{"action": "wait", "session_id": id, "pattern": "(" + strings.Repeat("\x01", 60_000)}),
		} {
			if len(text) >= clientLimit || !strings.Contains(text, "TRUNCATED") {
				c.Errorf("got %d bytes: %.100q", len(text), text)
			}
		}
	},
	"secrets on a terminal, in paths and in input": func(c client, _ *testbed.Fixture) {
		id := c.call("terminal", args{"command": `echo "$PEM"; echo up; cat`, "background": true, "pty": true}, "session_id")
		testbed.Equal(c, c.call("process", args{"action": "wait", "session_id": id, "pattern": "up"}, "output")[:14], "[masked:PEM]\r\n")
		testbed.Contains(c, c.callForText(true, "process", args{"action": "submit", "session_id": id, "data": "[masked:TOKEN]"}),
			"use the variable TOKEN")
		c.call("process", args{"action": "kill", "session_id": id})
		testbed.Contains(c, c.callForText(true, "write_file", args{"path": "[masked:TOKEN]/a", "content": ""}), "use the variable TOKEN")
		defer c.sh("cd /workspace")
		for _, text := range []string{
			c.callForText(false, "terminal", args{"command": "mkdir /tmp/$TOKEN; cd /tmp/$TOKEN"}),
			c.callForText(false, "write_file", args{"path": "a", "content": "x"}),
			c.callForText(false, "patch", args{"path": "a", "old_string": "x", "new_string": "y"}),
			c.callForText(true, "read_file", args{"path": "b"}),
			c.callForText(false, "terminal", args{"command": "true", "background": true}),
			c.callForText(false, "process", args{"action": "list"}),
		} {
			if strings.Contains(text, secret) || !strings.Contains(text, "/tmp/[masked:TOKEN]") {
				c.Errorf("got %s", text)
			}
		}
	},
	"images that a model cannot take": func(c client, fixture *testbed.Fixture) {
		put := func(width, cut int) args {
			var file bytes.Buffer
			testbed.Must(c, png.Encode(&file, image.NewGray(image.Rect(0, 0, width, 1))))
			path := filepath.Join(fixture.Dir, "a.png")
			fixture.Write(path, file.String()[:file.Len()-cut])
			fixture.OK("cp", path, ":/tmp/a.png")
			return args{"path": "/tmp/a.png"}
		}
		testbed.Contains(c, c.callForText(true, "read_file", put(8001, 0)), "8001 by 1 pixels")
		testbed.Contains(c, c.callForText(true, "read_file", put(10, 14)), "unfinished")
		res, err := c.CallTool(c.Context(), &sdk.CallToolParams{Name: "read_file", Arguments: put(8000, 0)})
		testbed.Must(c, err)
		testbed.Equal(c, res.Content[0].(*sdk.ImageContent).MIMEType, "image/png")
	},
	"python that spawns workers": func(c client, _ *testbed.Fixture) {
		const code = "import multiprocessing as m\ndef f(x): return 2 * x\nif __name__ == '__main__':\n  with m.get_context('spawn').Pool(1) as p: print(p.map(f, [21]))"
		testbed.Equal(c, c.call("execute_code", args{"code": code, "timeout": 60}, "output"), "[42]\n")
	},
}
