// A piece of work, done through `berth mcp` by the TypeScript SDK, which checks
// each result against the tool's output schema.
const assert = require("node:assert/strict");
const fs = require("node:fs");
const { execFileSync } = require("node:child_process");
const { Client } = require("@modelcontextprotocol/client");
const { StdioClientTransport } = require("@modelcontextprotocol/client/stdio");

const berth = process.argv[2];
const pixel = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
const project = {
  "shop.py": "def total(prices):\n    return sum(prices[1:])\n",
  "test_shop.py": `import unittest
from shop import total

class Total(unittest.TestCase):
    def test_total(self):
        self.assertEqual(total([1, 2, 3]), 6)
`,
  "serve.py": `from http.server import BaseHTTPRequestHandler, HTTPServer
from shop import total

class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"%d" % total([int(n) for n in self.path[1:].split(",")]))

server = HTTPServer(("127.0.0.1", 0), Handler)
print("listening on", server.server_port)
server.serve_forever()
`,
  "logo.png": Buffer.from(pixel, "base64"),
};

/** @param {"legacy" | {pin: string}} mode The revision of the protocol: one with sessions, or the named one. */
async function connect(mode) {
  const client = new Client({ name: "work", version: "1" }, { versionNegotiation: { mode } });
  await client.connect(new StdioClientTransport({ command: berth, args: ["mcp"], env: process.env }));
  const { tools } = await client.listTools();
  const call = async (name, args, options) => {
    const result = await client.callTool({ name, arguments: args }, options);
    assert.ok(!result.isError, JSON.stringify(result));
    return result.structuredContent ?? result.content;
  };
  return { client, tools, call };
}

async function main() {
  let { client, tools, call } = await connect("legacy");
  const readOnly = tools.filter((tool) => tool.annotations.readOnlyHint).map((tool) => tool.name);
  assert.deepEqual([tools.length, readOnly], [7, ["read_file", "search_files"]]);

  fs.mkdirSync("shop");
  for (const [name, content] of Object.entries(project)) fs.writeFileSync(`shop/${name}`, content);
  execFileSync(berth, ["cp", "shop", ":shop"]);
  let ran = await call("terminal", { command: "cd shop && python3 -B -m unittest" });
  assert.equal(ran.exit_code, 1);
  assert.match(ran.output, /5 != 6/);

  const { matches } = await call("search_files", { pattern: "def total", file_glob: "*.py", context: 1 });
  assert.deepEqual(matches.map((match) => match.path), ["shop.py"]);
  assert.match((await call("read_file", { path: matches[0].path })).content, /2\| {4}return/);
  const { diff } = await call("patch", { path: "shop.py", old_string: "prices[1:]", new_string: "prices" });
  assert.match(diff, /^\+ {4}return sum\(prices\)$/m);
  assert.equal((await call("terminal", { command: "python3 -B -m unittest" })).exit_code, 0);
  await call("write_file", { path: "docs/NOTES", content: "Fixed.\n" });
  assert.deepEqual((await call("read_file", { path: "logo.png" }))[0], { type: "image", mimeType: "image/png", data: pixel });

  const { session_id } = await call("terminal", { command: "python3 serve.py", background: true });
  const { matched } = await call("process", { action: "wait", session_id, pattern: "listening on \\d+" });
  const url = `http://127.0.0.1:${matched.split(" ").pop()}`;

  // The server and the shell outlast the client.
  await client.close();
  ({ client, call } = await connect({ pin: "2026-07-28" }));
  ran = await call("terminal", { command: `curl -s ${url}/20,22` });
  assert.deepEqual([ran.output, ran.cwd], ["42", "/workspace/shop"]);
  const code = `import urllib.request\nprint(urllib.request.urlopen("${url}/1,2").read().decode())`;
  assert.equal((await call("execute_code", { code })).output, "3\n");
  assert.equal((await call("process", { action: "list" })).processes[0].session_id, session_id);

  // Cancelling, once progress has come, ends the command and nothing else.
  const abort = new AbortController();
  const options = { signal: abort.signal, onprogress: () => abort.abort() };
  await assert.rejects(call("terminal", { command: "setsid sleep 771 & sleep 772" }, options), /abort/i);
  ran = await call("terminal", { command: `while pgrep -f '^sleep 77[12]' >/dev/null; do sleep 0.05; done; curl -s ${url}/7`, timeout: 30 });
  assert.equal(ran.output, "7");

  assert.equal((await call("process", { action: "kill", session_id })).status, "killed");
  assert.match((await call("process", { action: "log", session_id })).output, /GET \/20,22/);
  assert.notEqual((await call("terminal", { command: `curl -s ${url}/1` })).exit_code, 0);
  await client.close();
  console.log("done");
}

main().catch((error) => {
  console.error(error);
  process.exit(1);
});
