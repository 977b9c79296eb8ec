package api

import (
	"context"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestCodeRoutes(t *testing.T) {
	t.Parallel()
	c := serveSite(t, testbed.On(t, "native"))
	const sandbox = " /sandboxes/code"
	c.call(201, "POST /sandboxes", object{"task": "code"})
	testbed.Equal(t, c.call(201, "POST"+sandbox+"/contexts", object{"name": "a", "cwd": "/tmp"}).get("language", "cwd"), "python /tmp")
	c.expectRefusal(409, "conflict", "POST"+sandbox+"/contexts", object{"name": "a"})
	c.expectRefusal(400, "invalid", "POST"+sandbox+"/code", object{"code": "1", "language": "r"}, "python, node or typescript")

	const image = "class A:\n  def _repr_png_(self): return b'png'\nx = 1; print(x); A()"
	result := c.call(200, "POST"+sandbox+"/code", object{"code": image, "context": "a"})
	testbed.Equal(t, result.get("stdout", "results.0.is_main_result", "results.0.png"), "1\n true cG5n")

	streamed := object{"code": "print('a'); display(x); 1 / 0", "context": "a", "stream": true}
	next := c.followEvents(c.newRequest(t.Context(), "POST"+sandbox+"/code", streamed))
	for _, expected := range [][3]string{{"stdout", "text", "a\n"}, {"result", "text", "1"}, {"exit", "error.name", "ZeroDivisionError"}} {
		received := next()
		testbed.Equal(t, received.name+" "+received.get(expected[1]), expected[0]+" "+expected[2])
	}

	ctx, hangUp := context.WithCancel(t.Context())
	streamed["code"] = "print('a')\nwhile True: pass"
	c.followEvents(c.newRequest(ctx, "POST"+sandbox+"/code", streamed))()
	testbed.Equal(t, c.call(200, "GET"+sandbox+"/contexts", nil).get("contexts.#", "contexts.0.state"), "1 busy")
	hangUp()
	testbed.Equal(t, c.call(200, "POST"+sandbox+"/code", object{"code": "x", "context": "a"}).get("results.0.text"), "1")

	c.call(204, "POST"+sandbox+"/contexts/a/interrupt", nil)
	testbed.Equal(t, c.call(200, "POST"+sandbox+"/contexts/a/restart", nil).get("execution_count"), "0")
	c.call(204, "DELETE"+sandbox+"/contexts/a", nil)
	c.expectRefusal(404, "not_found", "POST"+sandbox+"/code", object{"code": "x", "context": "a"})
}
