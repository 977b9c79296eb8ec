package api

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"strings"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

const box = "/sandboxes/box"

// The local backend needs no engine, and runs nothing here but short commands.
func TestRoutes(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "local")
	fixture.Set("docker_forward_env", `["TOKEN"]`, "kanban.dispatch_in_gateway", "false")
	c := serveSite(t, fixture, "TOKEN=tok-0123456789")
	c.call(201, "POST /sandboxes", object{"task": "box", "cwd": fixture.Dir, "env": object{"GREETING": "hello"}})
	for name, test := range map[string]func(*testing.T, *caller){
		"sandboxes": testSandboxes, "task ids": testTaskIDs, "exec": testExec, "exec streams": testExecStreams,
		"jobs": testJobs, "files": testFiles, "board": testBoard, "bad requests": testBadRequests,
	} {
		t.Run(name, func(t *testing.T) { test(t, c.withProfile(t)) })
	}
}

func testSandboxes(t *testing.T, c *caller) {
	const s = "/sandboxes/life"
	c.expectRefusal(404, "no_sandbox", "POST "+s+"/exec", object{"command": "true"}, "POST /api/v1/sandboxes")
	testbed.Equal(t, c.call(201, "POST /sandboxes", object{"task": "life", "env": object{"A": "stored"}}).get("task", "state", "backend"), "life running local")
	c.call(200, "POST /sandboxes", object{"task": "life"})
	c.expectRefusal(409, "exists", "POST /sandboxes", object{"task": "life", "env": object{"A": "other"}})
	testbed.Contains(t, c.call(200, "GET /sandboxes", nil).text, `"task":"life"`, `"task":"box"`)

	c.sh("life", "B=kept")
	testbed.Equal(t, c.fixture.OK("exec", "--task", "life", "echo $A $B"), "stored kept\n")
	c.call(204, "POST "+s+"/stop", nil)
	testbed.Equal(t, c.call(200, "GET "+s, nil).get("state"), "stopped")
	testbed.Equal(t, c.sh("life", "echo $A $B"), "stored kept\n")
	c.call(200, "POST "+s+"/reset", nil)
	testbed.Equal(t, c.sh("life", "echo $A $B"), "stored\n")
	testbed.Equal(t, c.call(200, "GET "+s+"/audit?limit=1", nil).get("events.#", "events.0.subject"), "1 echo $A $B")

	// A client that the server keeps does not bring back what was removed behind it.
	c.fixture.OK("rm", "--task", "life", "--yes")
	c.expectRefusal(404, "no_sandbox", "POST "+s+"/exec", object{"command": "true"})
	c.call(201, "POST /sandboxes", object{"task": "life"})
	c.call(204, "DELETE "+s, nil)
	c.expectRefusal(404, "no_sandbox", "GET "+s, nil)
	c.expectRefusal(404, "no_sandbox", "DELETE "+s, nil)
	c.call(204, "DELETE "+s+"?purge", nil)

	for field, value := range (object{"volumes": []string{"/:/host"}, "backend": "local", "mount_cwd": true, "settings": object{"a": "b"}}) {
		c.expectRefusal(403, "denied", "POST /sandboxes", object{"task": "no", field: value}, "private server", field)
	}
	for _, field := range []string{"mount", "docker_extra_args", "profile"} {
		c.expectRefusal(400, "invalid", "POST /sandboxes", object{"task": "no", field: "x"}, "unknown field", field)
	}
	for _, bad := range []object{{}, {"image": "--privileged"}, {"image": "/"}, {"image": "a/../.."}, {"cpu": -1}, {"network": "host"}, {"env": object{"A=B": "c"}},
		{"image": "profiles/other/own.sif"}, {"image": "oci-archive:own.tar"}, {"image": "dir:profiles"}} {
		if len(bad) > 0 {
			bad["task"] = "no"
		}
		c.expectRefusal(400, "invalid", "POST /sandboxes", bad)
	}
	c.expectRefusal(422, "setting", "POST /sandboxes", object{"task": "no", "image": "debian"}, "docker_image")
	c.expectRefusal(404, "no_sandbox", "POST /sandboxes/no/exec?mount="+url.QueryEscape(c.fixture.Dir), object{"command": "true"})
	c.expectRefusal(404, "no_sandbox", "GET /sandboxes/no", nil)
}

func testTaskIDs(t *testing.T, c *caller) {
	paths := map[string]string{"..": "%2E%2E", "/": "-?task=%2F", "-": "-"}
	for _, id := range []string{"x/y", "x_y", "x%2Fy", "a/../b/exec", "chat:dm:42?#", "任务 1", strings.Repeat("long", 75)} {
		paths[id] = url.PathEscape(id)
	}
	c.expectRefusal(400, "invalid", "POST /sandboxes", object{"task": "a\x00"}, "NUL")
	for id := range paths {
		c.call(201, "POST /sandboxes", object{"task": id})
	}
	for id, path := range paths {
		testbed.Equal(t, c.call(200, "GET /sandboxes/"+path, nil).get("task"), id)
		c.call(204, "DELETE /sandboxes/"+path, nil)
	}
}

func testExec(t *testing.T, c *caller) {
	run := func(body object) apiResponse { return c.call(200, "POST "+box+"/exec", body) }
	a := run(object{"command": "cd /; cat; echo $GREETING >&2; (exit 3)", "stdin": "in", "shell": "own"})
	testbed.Equal(t, a.get("stdout", "stderr", "exit_code", "cwd", "notices.#"), "in hello\n 3 / 0")
	testbed.Equal(t, run(object{"command": "cat", "stdin": "/wA=", "encoding": "base64"}).get("stdout"), "/wA=")
	testbed.Equal(t, run(object{"command": `printf 'a\377'`}).get("stdout"), "a\ufffd")
	testbed.Equal(t, run(object{"command": "echo $TOKEN", "mask": true}).get("stdout"), "[masked:TOKEN]\n")
	inSecretDir := object{"command": "mkdir -p /tmp/$TOKEN; cd /tmp/$TOKEN", "mask": true, "shell": "masked"}
	testbed.Equal(t, run(inSecretDir).get("cwd"), "/tmp/[masked:TOKEN]")
	const maskedFile = box + "/files/stat?shell=masked&mask=true&path="
	testbed.Equal(t, c.call(200, "GET "+maskedFile+".", nil).get("path"), "/tmp/[masked:TOKEN]")
	testbed.Contains(t, c.call(404, "GET "+maskedFile+"missing", nil).get("error"), "/tmp/[masked:TOKEN]/missing")
	testbed.Equal(t, run(object{"command": "sleep 60", "timeout_seconds": 0.05}).get("exit_code", "timed_out"), "124 true")
	testbed.Equal(t, run(object{"command": "seq 1 10000", "max_output": 100}).get("truncated", "stdout_bytes"), "true 48894")
	c.expectRefusal(404, "not_found", "POST "+box+"/exec", object{"command": "true", "workdir": "/no/such", "stream": true})
	c.expectRefusal(413, "too_large", "POST "+box+"/exec", object{"command": strings.Repeat(":", 9<<20)})
}

func testExecStreams(t *testing.T, c *caller) {
	// The command goes on only when its first output has arrived, which ends within a character.
	text := `printf 'a\342\202'; until [ -e seen ]; do sleep 0.01; done; printf '\254'; (exit 7)`
	next := c.followEvents(c.newRequest(t.Context(), "POST "+box+"/exec", object{"command": text, "stream": true, "shell": "streams"}))
	testbed.Equal(t, next().get("text"), "a")
	c.sh("box", "touch seen")
	testbed.Equal(t, next().get("text"), "€")
	last := next()
	testbed.Equal(t, last.name+" "+last.get("exit_code", "stdout_bytes")+next().name, "exit 7 4")

	ctx, hangUp := context.WithCancel(t.Context())
	started := c.followEvents(c.newRequest(ctx, "POST "+box+"/exec",
		object{"command": `sh -c 'echo $$ >&2; exec sleep 600'`, "stream": true, "shell": "streams"}))()
	testbed.Equal(t, started.name, "stderr")
	hangUp()
	testbed.WaitUntil(t, "the command to end", func() bool {
		return c.sh("box", "kill -0 "+strings.TrimSpace(started.get("text"))+" || echo gone") != ""
	})
}

func testJobs(t *testing.T, c *caller) {
	spec := object{"command": "echo ready $X; while read line; do echo got $line; done; exit 7", "key": "once", "env": object{"X": "€"}}
	id := c.call(201, "POST "+box+"/jobs", spec).get("id")
	job := box + "/jobs/" + id
	testbed.Equal(t, c.call(201, "POST "+box+"/jobs", spec).get("id"), id)
	testbed.Equal(t, c.call(200, "POST "+job+"/wait", object{"pattern": "^ready"}).get("matched", "line", "next_offset"), "true ready € 10")
	testbed.Equal(t, c.call(200, "POST "+job+"/wait", object{"timeout_seconds": 0.01}).get("job.state"), "running")
	testbed.Equal(t, c.call(200, "GET "+job+"/log?limit=7", nil).get("text", "next_offset"), "ready  6")

	next := c.followEvents(c.newRequest(t.Context(), "GET "+job+"/follow", nil))
	first := next()
	testbed.Equal(t, first.id+" "+first.get("text"), "10 ready €\n")
	c.call(204, "POST "+job+"/input", "one\n")
	testbed.Equal(t, next().get("text"), "got one\n")
	c.call(204, "POST "+job+"/input?close", nil)
	testbed.Equal(t, next().get("state", "exit_code")+next().name, "exited 7")
	again := c.newRequest(t.Context(), "GET "+job+"/follow", nil)
	again.Header.Set("Last-Event-ID", first.id)
	testbed.Equal(t, c.followEvents(again)().get("text"), "got one\n")
	testbed.Equal(t, c.call(200, "GET "+job, nil).get("exit_code"), "7")

	sleeper := c.call(201, "POST "+box+"/jobs", object{"command": "sleep 600"}).get("id")
	testbed.Equal(t, c.call(200, "POST "+box+"/jobs/"+sleeper+"/kill", nil).get("state"), "killed")
	testbed.Equal(t, c.call(200, "GET "+box+"/jobs", nil).get("jobs.#", "jobs.0.id"), "2 "+id)
	c.expectRefusal(404, "not_found", "GET "+box+"/jobs/none/follow", nil)
	c.expectRefusal(400, "invalid", "POST "+job+"/wait", object{"pattern": "("})
}

func testFiles(t *testing.T, c *caller) {
	const files = box + "/files"
	big := strings.Repeat("<script>\x00\xff", 300_000)
	testbed.Equal(t, c.call(200, "PUT "+files+"?path=p/big.html", big).get("action", "size"), "created 3000000")
	got := c.call(200, "GET "+files+"?path=p/big.html", nil)
	testbed.Equal(t, got.text == big, true)
	testbed.Equal(t, got.header.Get("X-Content-Type-Options")+" "+got.header.Get("Content-Disposition"), "nosniff attachment")
	testbed.Equal(t, c.call(200, "GET "+files+"?path=p/big.html&offset=1&length=6", nil).text, "script")

	c.call(200, "PUT "+files+"?path=p/a.txt&mode=755", "one\ntok-0123456789\n")
	c.expectRefusal(409, "exists", "PUT "+files+"?path=p/a.txt&create_only=true", "")
	testbed.Equal(t, c.call(200, "GET "+files+"/stat?path=p/a.txt", nil).get("type", "mode", "size"), "file 755 19")
	testbed.Contains(t, c.call(200, "POST "+files+"/edit", object{"path": "p/a.txt", "old": "one", "new": "two"}).get("diff"), "-one\n+two\n")
	c.expectRefusal(409, "no_match", "POST "+files+"/edit", object{"path": "p/a.txt", "old": "one", "new": ""})
	c.expectRefusal(400, "invalid", "POST "+files+"/edit", object{"path": "p/a.txt", "old": "two"})
	c.call(200, "POST "+files+"/patch", object{"patch": "*** Begin Patch\n*** Add File: p/b.txt\n+two\n*** End Patch"})
	testbed.Equal(t, c.call(200, "GET "+files+"/lines?path=p/a.txt&mask", nil).get("text"), "1|two\n2|[masked:TOKEN]\n")
	testbed.Equal(t, c.call(200, "GET "+files+"/search?pattern=tw.&path=p&limit=1", nil).get("matches.0.path", "total", "next_offset"), "p/a.txt 2 1")
	c.expectRefusal(404, "not_found", "GET "+files+"?path=p/a.tx", nil, "similar")

	c.call(200, "PUT "+files+"/tree?path=q", c.call(200, "GET "+files+"/tree?path=p", nil).text)
	testbed.Equal(t, c.call(200, "GET "+files+"/list?path=q", nil).get("total", "entries.0.path", "entries.0.mode"), "3 a.txt 755")
	c.expectRefusal(400, "invalid", "PUT "+files+"/tree?path=q", "not an archive")

	// An upload that breaks off changes nothing.
	conn, err := net.Dial("tcp", strings.TrimPrefix(c.url, "http://"))
	testbed.Must(t, err)
	_, err = fmt.Fprintf(conn, "PUT %s?path=q/b.txt HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer %s\r\nContent-Length: 100000\r\n\r\nhalf", Prefix+files, testKey)
	testbed.Must(t, err)
	testbed.WaitUntil(t, "the upload to begin", func() bool { return strings.Contains(c.sh("box", "ls -A q"), ".berth-") })
	testbed.Must(t, conn.Close())
	testbed.WaitUntil(t, "the upload to end", func() bool { return !strings.Contains(c.sh("box", "ls -A q"), ".berth-") })
	testbed.Equal(t, c.sh("box", "cat q/b.txt"), "two\n")
}

func testBoard(t *testing.T, c *caller) {
	const board = "/boards/default"
	testbed.Equal(t, c.call(200, "GET /boards", nil).get("boards", "current"), "[default] default")
	testbed.Equal(t, c.call(200, "GET "+board+"/tasks", nil).get("tasks.#"), "0")
	parent := c.call(201, "POST "+board+"/tasks", object{"title": "<b>first</b>"}).get("id")
	list := c.call(200, "GET "+board+"/tasks?status=ready", nil)
	testbed.Equal(t, list.get("tasks.0.title", "tasks.0.created_by"), "<b>first</b> api")

	id := c.call(201, "POST "+board+"/tasks", object{"title": "second"}).get("id")
	task := board + "/tasks/" + id
	testbed.Equal(t, c.followEvents(c.newRequest(t.Context(), "GET "+board+"/events?after="+list.get("last_event"), nil))().get("task_id"), id)
	next := c.followEvents(c.newRequest(t.Context(), "GET "+board+"/events?task="+id, nil))
	c.call(201, "POST "+task+"/comments", object{"body": "a note"})
	testbed.Equal(t, next().get("kind"), "commented")

	c.call(204, "PUT "+task+"/parents/"+parent, nil)
	testbed.Equal(t, c.call(200, "GET "+task, nil).get("task.status", "parents.0", "comments.0.body"), "todo "+parent+" a note")
	c.call(204, "DELETE "+task+"/parents/"+parent, nil)
	testbed.Equal(t, c.call(200, "PATCH "+task, object{"priority": 5, "assignee": "default"}).get("priority", "assignee", "title"), "5 default second")
	testbed.Equal(t, c.call(200, "GET "+board+"/tasks?limit=1", nil).get("tasks.0.id", "next_offset"), id+" 1")
	testbed.Equal(t, c.call(200, "POST "+task+"/move", object{"to": "done", "summary": "fine"}).get("status"), "done")
	c.call(200, "GET "+task, nil)
	c.expectRefusal(409, "conflict", "POST "+task+"/move", object{"action": "unblock"})
	c.expectRefusal(400, "invalid", "POST "+task+"/move", object{"action": "crash"})
	testbed.Equal(t, c.call(200, "GET "+board, nil).get("by_status.done"), "1")

	for _, workspace := range []string{"dir:" + c.fixture.Dir, "worktree", "worktree:" + c.fixture.Dir} {
		c.expectRefusal(403, "denied", "POST "+board+"/tasks", object{"title": "t", "workspace": workspace})
	}
	c.expectRefusal(404, "not_found", "GET "+board+"/tasks/none", nil)
	c.expectRefusal(404, "not_found", "GET /boards/none", nil)
	c.expectRefusal(400, "invalid", "GET /boards/..%2Fx", nil)
}

func testBadRequests(t *testing.T, c *caller) {
	testbed.Equal(t, c.call(200, "GET /openapi.json", nil).text, string(openAPI))
	for body, part := range map[string]string{
		``: "command is required", `{`: "not this route's JSON", `[]`: "not this route's JSON",
		`{"command":"true"} {}`: "data after", `{"command":1}`: "command cannot be",
		`{"command":"true","timeout":1}`: `"timeout"`, `{"command":"true","timeout_seconds":1e99}`: "timeout_seconds", `{"command":"true","encoding":"hex"}`: "encoding",
	} {
		c.expectRefusal(400, "invalid", "POST "+box+"/exec", body, part)
	}
	for query, part := range map[string]string{
		"": "path is required", "path=a&offset=x": "whole number",
		"path=a&ofset=1": `"ofset"`, "path=a&mask=maybe": "true or false", "path=%zz": "malformed",
	} {
		c.expectRefusal(400, "invalid", "GET "+box+"/files?"+query, nil, part)
	}
	c.expectRefusal(404, "no_route", "GET /sandbox", nil, "openapi.json")
	c.expectRefusal(405, "no_route", "GET "+box+"/exec", nil, "POST")
}
