package mcp_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/berth/berth/internal/mcp"
	"github.com/berth/berth/internal/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

type args = map[string]any

type client struct {
	*testing.T
	*sdk.ClientSession
}

func connectClient(t *testing.T, transport sdk.Transport) client {
	return connectWithRevision(t, transport, "")
}

// connectWithRevision uses a revision of the protocol, or the latest if revision is empty.
func connectWithRevision(t *testing.T, transport sdk.Transport, revision string) client {
	options := &sdk.ClientSessionOptions{ProtocolVersion: revision}
	session, err := sdk.NewClient(&sdk.Implementation{Name: "test"}, nil).Connect(t.Context(), transport, options)
	testbed.Must(t, err)
	t.Cleanup(func() { _ = session.Close() })
	return client{t, session}
}

func connectStdio(t *testing.T, fixture *testbed.Fixture) client {
	return connectClient(t, &sdk.CommandTransport{Command: fixture.Command("mcp")})
}

// callForText makes a call, which must fail or succeed as told.
func (c client) callForText(fails bool, tool string, a any) string {
	c.Helper()
	res, err := c.CallTool(c.Context(), &sdk.CallToolParams{Name: tool, Arguments: a})
	testbed.Must(c, err)
	text := res.Content[0].(*sdk.TextContent).Text
	if res.IsError != fails {
		c.Fatalf("%s %.300s: %.1000s", tool, fmt.Sprint(a), text)
	}
	return text
}

// call returns some fields of a result, between spaces.
func (c client) call(tool string, a args, fields ...string) string {
	c.Helper()
	var result map[string]any
	testbed.Must(c, json.Unmarshal([]byte(c.callForText(false, tool, a)), &result))
	for i, field := range fields {
		fields[i] = fmt.Sprint(result[field])
	}
	return strings.Join(fields, " ")
}

func (c client) sh(command string) string {
	c.Helper()
	return c.call("terminal", args{"command": command}, "output")
}

// secret starts with a capital, which the random name of an output file never has.
const secret = "S3cret-value-0123"

var toolCases = map[string]func(client, *testbed.Fixture){
	"terminal": func(c client, _ *testbed.Fixture) {
		testbed.Equal(c, c.call("terminal", args{"command": "X=1; echo a; echo b >&2; false", "workdir": nil}, "output", "exit_code"), "a\nb\n 1")
		testbed.Equal(c, c.call("terminal", args{"command": "echo $X; pwd", "workdir": "/etc"}, "output"), "1\n/etc\n")
		testbed.Equal(c, c.call("terminal", args{"command": "sleep 600", "timeout": 0.05}, "exit_code", "timed_out"), "124 true")
		const odd = "\x1b[1m https://user:pass@example.com/?token=abc&b=<1> "
		testbed.Equal(c, c.sh("printf %s '"+odd+"'"), odd)
	},
	"long output can be paged": func(c client, _ *testbed.Fixture) {
		got := c.call("terminal", args{"command": "seq 100000"}, "output", "full_output_path")
		if !strings.HasPrefix(got, "1\n2\n") || !strings.Contains(got, "\n100000\n /") || len(got) >= clientLimit {
			c.Fatalf("got %d bytes: %.100q", len(got), got)
		}
		path := got[strings.LastIndex(got, " ")+1:]
		testbed.Contains(c, c.call("read_file", args{"path": path, "offset": 50000, "limit": 1}, "content", "next_offset"), "50000|50000", " 50001")
	},
	"secrets are masked at every border": func(c client, _ *testbed.Fixture) {
		testbed.Equal(c, c.sh(`printf %.6s $TOKEN; sleep 0.05; echo ${TOKEN#??????}`), "[masked:TOKEN]\n")
		out := c.sh(`yes $TOKEN | head -n 9000 | tee env.txt`)
		out += c.callForText(false, "read_file", args{"path": "env.txt"}) +
			c.callForText(false, "search_files", args{"pattern": ".", "path": "env.txt"})
		if strings.Contains(out, secret[:3]) || strings.Contains(out, secret[len(secret)-5:]) {
			c.Error("a part of the secret is in a result")
		}
		testbed.Contains(c, c.callForText(true, "write_file", args{"path": "env.txt", "content": "[masked:TOKEN]"}), "TOKEN")
		testbed.Contains(c, c.callForText(true, "terminal", args{"command": "echo '[masked:TOKEN]' >env.txt"}), "use the variable TOKEN")
		testbed.Contains(c, c.callForText(true, "terminal", args{"command": "echo '[masked:TOKEN]' >env.txt", "background": true}),
			"use the variable TOKEN")
		testbed.Contains(c, c.callForText(true, "terminal", args{"command": "echo $COPY >env.txt", "env": args{"COPY": "[masked:TOKEN]"}}),
			"use the variable TOKEN")
		testbed.Equal(c, c.sh("wc -l <env.txt"), "9000\n")
	},
	"process": func(c client, _ *testbed.Fixture) {
		id := c.call("terminal", args{"command": `echo up; while read n; do seq $n; echo ok; done; exit 4`, "background": true, "notify_on_complete": true}, "session_id")
		do := func(action string, a args, fields ...string) string {
			c.Helper()
			a["action"], a["session_id"] = action, id[:11]
			return c.call("process", a, fields...)
		}
		testbed.Equal(c, do("wait", args{"pattern": "up"}, "status", "output"), "running up\n")
		testbed.Equal(c, do("wait", args{"timeout": 0.02}, "status", "output"), "timeout ")
		do("submit", args{"data": "2"})
		testbed.Equal(c, do("wait", args{"pattern": "^ok"}, "output"), "1\n2\nok\n")
		do("write", args{"data": "30000\n"})
		testbed.Contains(c, do("wait", args{"pattern": "^ok"}, "output"), "1\n2\n3\n", "TRUNCATED", "30000\nok\n")
		testbed.Equal(c, do("log", args{"limit": 2}, "output", "total_lines"), "30000\nok\n 30005")
		testbed.Equal(c, do("log", args{"offset": 3, "limit": 2}, "output", "next_offset"), "ok\n1\n 5")
		testbed.Contains(c, do("list", args{}, "processes"), id, "echo up")
		do("close", args{})
		testbed.Equal(c, do("wait", args{}, "status", "exit_code"), "exited 4")
		testbed.Equal(c, do("kill", args{}, "status"), "already_exited")
	},
	"files": func(c client, _ *testbed.Fixture) {
		testbed.Equal(c, c.call("write_file", args{"path": "d/a.txt", "content": "one\ntwo\n"}, "bytes_written", "dirs_created"), "8 true")
		testbed.Contains(c, c.call("patch", args{"path": "d/a.txt", "old_string": "two\n", "new_string": ""}, "diff"), "-two")
		c.call("patch", args{"mode": "patch", "patch": "*** Begin Patch\n*** Add File: d/b.md\n+one one\n*** End Patch"})
		testbed.Equal(c, c.call("search_files", args{"pattern": "*.md", "target": "files", "path": "d"}, "files"), "[d/b.md]")
		testbed.Equal(c, c.call("search_files", args{"pattern": "one", "path": "d", "limit": 1}, "matches", "total_count", "next_offset"), "[map[content:one line:1 path:d/a.txt]] 2 1")
		testbed.Equal(c, c.call("search_files", args{"pattern": "one", "path": "d", "output_mode": "count"}, "counts"), "map[d/a.txt:1 d/b.md:1]")
		c.call("write_file", args{"path": "big", "content": strings.Repeat("0123456789abcde\n", 1<<19)})
		testbed.Equal(c, c.sh("wc -c <big; rm big"), "8388608\n")
	},
	"execute_code": func(c client, _ *testbed.Fixture) {
		testbed.Equal(c, c.call("execute_code", args{"code": "print('$HOME `a` \\\\', 6 * 7)"}, "status", "output"), "success $HOME `a` \\ 42\n")
		testbed.Contains(c, c.call("execute_code", args{"code": "1/0"}, "status", "output"), "error ", "ZeroDivisionError")
		testbed.Equal(c, c.call("execute_code", args{"code": "Y='it'; echo $Y; exit 2", "language": "shell"}, "exit_code", "output"), "2 it\n")
		testbed.Equal(c, c.sh("echo $Y"), "\n")
	},
	"bad arguments say how to correct the call": func(c client, _ *testbed.Fixture) {
		for _, bad := range [][3]string{
			{"terminal", `{}`, "command is missing; the parameters are command (required), background"},
			{"terminal", `[1]`, "must be a JSON object"},
			{"terminal", `{"cmd": "ls"}`, `there is no parameter "cmd"`},
			{"terminal", `{"command": 5}`, "command must be a JSON string"},
			{"terminal", `{"command": "ls", "timeout": "5s"}`, "timeout must be a JSON number"},
			{"terminal", `{"command": "ls", "timeout": -1}`, "at least 0"},
			{"terminal", `{"command": "ls", "pty": true}`, "needs background"},
			{"terminal", `{"command": "a\u0000"}`, "NUL"},
			{"terminal", `{"command": "ls", "workdir": "/none"}`, "/none"},
			{"process", `{"action": "stop"}`, `one of ["list",`},
			{"process", `{"action": "poll"}`, "needs a session_id"},
			{"process", `{"action": "poll", "session_id": "x"}`, `there is no job "x"`},
			{"read_file", `{"path": "/bin/sh"}`, "is not text"},
			{"read_file", `{"path": "a", "limit": 1e30}`, "limit must be a JSON integer"},
			{"write_file", `{"path": "a"}`, "content is missing"},
			{"patch", `{"path": "a", "old_string": "x"}`, "new_string"},
			{"patch", `{"mode": "patch"}`, "Begin Patch"},
			{"search_files", `{"pattern": "("}`, "missing closing"},
			{"execute_code", `{"code": "1", "language": "perl"}`, "python"},
		} {
			testbed.Contains(c, c.callForText(true, bad[0], json.RawMessage(bad[1])), bad[2])
		}
	},
	"a second client has a shell of its own": func(c client, fixture *testbed.Fixture) {
		c.sh("WHO=first")
		second := connectStdio(c.T, fixture)
		testbed.Equal(c, second.sh("echo $WHO; WHO=second; cd /etc"), "\n")
		testbed.Contains(c, second.call("read_file", args{"path": "passwd"}, "content"), "root")
		testbed.Equal(c, c.sh("echo $WHO"), "first\n")
		testbed.Equal(c, fixture.OK("exec", "echo $WHO"), "first\n")
	},
	"a stopped sandbox comes back with a notice": func(c client, fixture *testbed.Fixture) {
		c.sh("true")
		fixture.OK("stop")
		testbed.Contains(c, c.call("read_file", args{"path": "/etc/passwd"}, "notices"), "started again")
	},
}

func TestTools(t *testing.T) {
	fixture := testbed.On(t, "docker")
	fixture.Set("docker_forward_env", `["TOKEN", "PEM"]`)
	fixture.Env = append(fixture.Env, "TOKEN="+secret, "PEM=first line\nsecond line")
	maps.Copy(toolCases, malformedInputCases)
	c := connectStdio(t, fixture)
	testbed.Equal(t, len(fixture.Containers()), 0)
	for name, test := range toolCases {
		t.Run(name, func(t *testing.T) { test(client{t, c.ClientSession}, fixture.For(t)) })
	}
}

func TestBadLinesEndNothing(t *testing.T) {
	fixture := testbed.NewFixture(t)
	fixture.Write(filepath.Join(fixture.Home, "config.yaml"), "terminal:\n  timeout: soon\n")
	cmd := fixture.Command("mcp")
	cmd.Env = append(cmd.Env, "BERTH_PROFILE=${BERTH_PROFILE}")
	in, _ := cmd.StdinPipe()
	out, _ := cmd.StdoutPipe()
	testbed.Must(t, cmd.Start())
	answers := bufio.NewScanner(out)
	answers.Buffer(nil, 1<<20)
	for _, exchange := range [][2]string{
		{`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}`, `"name":"berth"`},
		{"\n" + `{"jsonrpc":"2.0","method":"notifications/initialized"}` + "\nnonsense", `"id":null,"error":{"code":-32700`},
		{`{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{`, `"id":2,"error"`},
		{`[]`, `"code":-32600`},
		{`{"method":"tools/call","params":{"id":9,"text":"` + strings.Repeat("x", 65<<20) + `"},"jsonrpc":"2.0","id":"big"}`, `"id":"big","error"`},
		{`{"jsonrpc":"2.0","id":3,"method":"tools/call"}`, `"id":3,"error"`},
		{`{"jsonrpc":"2.0","id":4,"method":"tools/call","params":{"name":"none"}}`, `"id":4,"error"`},
		{`{"jsonrpc":"2.0","id":5,"method":"tools/call","params":{"name":"terminal","arguments":{"command":"ls"}}}`, `config.yaml:2`},
		{`{"jsonrpc":"2.0","id":6,"method":"ping"}`, `"id":6,"result"`},
	} {
		_, err := io.WriteString(in, exchange[0]+"\n")
		testbed.Must(t, err)
		answers.Scan()
		testbed.Contains(t, answers.Text(), exchange[1])
	}
	testbed.Must(t, in.Close())
	testbed.Must(t, cmd.Wait())
}

func TestHTTPWithAddedTool(t *testing.T) {
	fixture := testbed.On(t, "docker")
	type greetArgs struct {
		Name string `json:"name"`
	}
	server := httptest.NewServer(mcp.Handler(t.Context(), func(*http.Request) mcp.Options {
		return mcp.Options{Sandbox: fixture.Options(), Tools: []mcp.Tool{
			mcp.NewTool("greet", "Greets.", mcp.EffectRead, func(_ context.Context, in greetArgs) (args, error) {
				return args{"text": "hello " + in.Name}, nil
			}),
			mcp.NewTool("crash", "Panics.", mcp.EffectRead, func(context.Context, struct{}) (args, error) { panic("oops") }),
		}}
	}))
	t.Cleanup(server.Close)
	dial := func() client {
		return connectWithRevision(t, &sdk.StreamableClientTransport{Endpoint: server.URL}, "2025-11-25")
	}
	first, second := dial(), dial()
	testbed.Equal(t, first.call("greet", args{"name": "you"}, "text"), "hello you")
	testbed.Contains(t, first.callForText(true, "crash", args{}), "oops")
	first.sh("WHO=first")
	testbed.Equal(t, second.sh("echo $WHO"), "\n")
	testbed.Must(t, first.Close())
	testbed.WaitUntil(t, "the first client's shell to be free", func() bool {
		next := dial()
		defer func() { _ = next.Close() }()
		return next.sh("echo $WHO") == "first\n"
	})
}

// runNodeScript runs a script of testdata with the TypeScript SDK.
func runNodeScript(t *testing.T, fixture *testbed.Fixture, script string) {
	testbed.Need(t, "mcpclient")
	path, err := filepath.Abs(filepath.Join("testdata", script))
	testbed.Must(t, err)
	cmd := exec.Command("node", path, testbed.Binary())
	cmd.Dir, cmd.Env = fixture.Dir, append(fixture.Command().Env, "NODE_PATH="+os.Getenv("BERTH_TEST_MCPCLIENT"))
	if out := testbed.Run(t, cmd); out.Code != 0 || !strings.HasSuffix(out.Stdout, "done\n") {
		t.Errorf("exit code %d\n%s%s", out.Code, out.Stdout, out.Stderr)
	}
}

func TestTypeScriptClient(t *testing.T) { runNodeScript(t, testbed.On(t, "docker"), "work.cjs") }

// The images of the testbed have no Node, and the host that runs the client has.
func TestNodeCode(t *testing.T) {
	testbed.Need(t, "mcpclient")
	c := connectStdio(t, testbed.On(t, "local"))
	for _, code := range []string{
		`console.log(require("path").basename("/a/42"))`,
		"import path from 'node:path'\nconsole.log(path.basename('/a/42'))",
		"const name = await Promise.resolve('/a/42')\nconsole.log(require('path').basename(name))",
	} {
		testbed.Equal(t, c.call("execute_code", args{"language": "node", "code": code}, "output"), "42\n")
	}
}
