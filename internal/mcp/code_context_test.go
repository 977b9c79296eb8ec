package mcp_test

import (
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/berth/berth/internal/testbed"
)

func TestExecuteCodeInAContext(t *testing.T) {
	t.Parallel()
	c := connectStdio(t, testbed.On(t, "native"))
	run := func(code string, fields ...string) string {
		return c.call("execute_code", args{"code": code, "context": "main"}, fields...)
	}
	run("x = 41")
	testbed.Equal(t, run("print('a'); x + 1", "status", "output", "result"), "success a\n 42")
	testbed.Contains(t, run("1 / 0", "status", "exit_code", "error"), "error 1 Traceback", "ZeroDivisionError")
	testbed.Equal(t, c.call("execute_code", args{"code": "while True: pass", "context": "main", "timeout": 0.05}, "status"), "timeout")
	if text := c.callForText(false, "execute_code", args{"code": "print('\\1' * 99999); 'b' * 99999", "context": "main"}); len(text) > 40_000 {
		t.Errorf("the result has %d bytes", len(text))
	}

	const image = `
import base64
class Image:
    def _repr_png_(self):
        return base64.b64decode("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==")
print(x)
Image()`
	result, err := c.CallTool(t.Context(), &sdk.CallToolParams{Name: "execute_code", Arguments: args{"code": image, "context": "main"}})
	testbed.Must(t, err)
	testbed.Equal(t, len(result.Content), 2)
	testbed.Contains(t, result.Content[0].(*sdk.TextContent).Text, `"output":"41\n"`)
	testbed.Equal(t, result.Content[1].(*sdk.ImageContent).MIMEType, "image/png")

	testbed.Equal(t, c.call("execute_code", args{"code": "'x' in globals()", "context": "main", "reset": true}, "result"), "False")
	testbed.Contains(t, c.callForText(true, "execute_code", args{"code": "1", "context": "main", "language": "node"}), "runs python, not node")
}
