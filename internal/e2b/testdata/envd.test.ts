// Commands, terminals and files, through the SDK and, for what only Python's SDK or a browser sends, through fetch.
import assert from "node:assert/strict";
import { test } from "node:test";
import { createSandbox, isLatest, runCommand, sdk, waitUntil } from "./sdk.ts";
import type { Sandbox } from "./sdk.ts";

/** Makes a request of the sandbox's envd, with its token. */
function fetchEnvd(sandbox: Sandbox, path: string, init: { body?: BodyInit; headers?: Record<string, string> } = {}): Promise<Response> {
  const { envdApiUrl, envdAccessToken } = sandbox as unknown as { envdApiUrl: string; envdAccessToken: string };
  const headers = { "E2b-Sandbox-Id": sandbox.sandboxId, "E2b-Sandbox-Port": "49983", "X-Access-Token": envdAccessToken, ...init.headers };
  return fetch(envdApiUrl + path, { method: init.body ? "POST" : "GET", body: init.body, headers });
}

async function callFilesystem<Result>(sandbox: Sandbox, method: string, request: object): Promise<Result> {
  const init = { body: JSON.stringify(request), headers: { "Content-Type": "application/json" } };
  return (await (await fetchEnvd(sandbox, `/filesystem.Filesystem/${method}`, init)).json()) as Result;
}

/** Starts a process, and returns the body of its response stream. */
async function startProcess(sandbox: Sandbox, command: string, headers: Record<string, string>): Promise<ReadableStream<Uint8Array>> {
  const message = Buffer.from(JSON.stringify({ process: { cmd: "sh", args: ["-c", command] } }));
  const envelope = Buffer.concat([Buffer.alloc(5), message]);
  envelope.writeUInt32BE(message.length, 1);
  const init = { body: envelope, headers: { "Content-Type": "application/connect+json", ...headers } };
  const { body } = await fetchEnvd(sandbox, "/process.Process/Start", init);
  assert.ok(body);
  return body;
}

test("a command has a fresh login shell, its own streams and its user", async (context) => {
  const sandbox = await createSandbox(context, { envs: { SHARED: "sandbox" } });
  await sandbox.commands.run("cd /tmp; export LEFT=1; echo 'export LOGIN=read' >>~/.profile");
  const result = await sandbox.commands.run("echo $PWD,$LEFT,$LOGIN,$SHARED,$OWN; sudo id -un >&2", { envs: { OWN: "command" } });
  assert.deepEqual([result.stdout, result.stderr], ["/home/user,,read,sandbox,command\n", "root\n"]);
  assert.equal((await sandbox.commands.run("echo $USER,$HOME,$PWD,$LOGIN", { user: "root" })).stdout, "root,/root,/root,\n");
  assert.equal(await runCommand(sandbox, "exec > >(tr a-z A-Z); echo late"), "LATE");
  await assert.rejects(sandbox.commands.run("exit 3"), { name: "CommandExitError", exitCode: 3, error: "exit status 3" });
  await assert.rejects(sandbox.commands.run("true", { cwd: "/missing" }), sdk.InvalidArgumentError);
  await assert.rejects(sandbox.commands.run("true", { user: "missing" }), sdk.AuthenticationError);
  assert.equal(((await (await fetchEnvd(sandbox, "/envs")).json()) as Record<string, string>).SHARED, "sandbox");
  assert.ok(((await (await fetchEnvd(sandbox, "/metrics")).json()) as { mem_used: number }).mem_used > 0);
});

test("a process is found by its PID, whoever its user is, also after a pause", async (context) => {
  const sandbox = await createSandbox(context);
  const started = await sandbox.commands.run("cat", { background: true, stdin: true, user: "root", envs: { OWN: "1" } });
  await started.disconnect();
  const listed = (await sandbox.commands.list()).map((process) => [process.pid, process.args, process.envs]);
  assert.deepEqual(listed, [[started.pid, ["-l", "-c", "cat"], { OWN: "1" }]]);
  await sandbox.pause();
  await sandbox.connect();
  const readers = [await sandbox.commands.connect(started.pid), await sandbox.commands.connect(started.pid)];
  await sandbox.commands.sendStdin(started.pid, "a");
  if (isLatest) {
    const input = sandbox.commands.streamInput(started.pid);
    await input.send("b");
    await input.close();
  }
  await sandbox.commands.closeStdin(started.pid);
  for (const reader of readers) assert.equal((await reader.wait()).stdout, isLatest ? "ab" : "a");
  assert.equal(await sandbox.commands.kill(started.pid), false);

  const killed = await sandbox.commands.run("sleep 600", { background: true });
  assert.equal(await killed.kill(), true);
  await assert.rejects(killed.wait(), { exitCode: -1, error: "signal: killed" });
});

test("a stream has keepalives, and its deadline holds after a disconnection", async (context) => {
  const sandbox = await createSandbox(context);
  await (await startProcess(sandbox, "exec sleep 600", { "Connect-Timeout-Ms": "1000" })).cancel();
  await assert.rejects(sandbox.commands.run("sleep 600", { timeoutMs: 100 }), sdk.TimeoutError);
  let received = "";
  for await (const chunk of await startProcess(sandbox, "exec cat", { "Keepalive-Ping-Interval": "1" })) {
    received += Buffer.from(chunk).toString();
    if (received.includes('{"event":{"keepalive":{}}}')) break;
  }
  await waitUntil("only cat runs", async () => (await sandbox.commands.list()).map((process) => process.args[1]).join() === "exec cat");
});

test("a terminal is resized", async (context) => {
  const sandbox = await createSandbox(context);
  let screen = "";
  const terminal = await sandbox.pty.create({ cols: 80, rows: 24, onData: (data) => void (screen += Buffer.from(data).toString()) });
  await sandbox.pty.resize(terminal.pid, { cols: 101, rows: 33 });
  await sandbox.pty.sendInput(terminal.pid, Buffer.from("stty size; exit\n"));
  await terminal.wait();
  assert.match(screen, /33 101/);
});

test("files belong to their user, wherever they are", async (context) => {
  const sandbox = await createSandbox(context);
  const large = "0123456789".repeat(400_000);
  await sandbox.files.write([{ path: "a/small", data: "é" }, { path: "/opt/new/large", data: large }]);
  assert.equal(await runCommand(sandbox, "echo $(stat -c %U a/small /opt/new /opt/new/large)"), "user user user");
  assert.ok((await sandbox.files.read("/opt/new/large", { gzip: true })) === large);
  const range = await fetchEnvd(sandbox, "/files?path=/opt/new/large", { headers: { Range: "bytes=2000003-2000005" } });
  assert.deepEqual([range.status, await range.text()], [206, "345"]);
  assert.match(await sandbox.files.read("/proc/version"), /^Linux/);
  assert.match(await sandbox.files.read("/etc/shadow"), /^root:/);

  assert.equal((await sandbox.files.write("own", "root's", { user: "root", gzip: true })).path, "/root/own");
  assert.equal(await (await fetch(await sandbox.downloadUrl("own", { user: "root" }))).text(), "root's");
  assert.equal((await sandbox.files.rename("a", "/tmp/b")).path, "/tmp/b");
  const entries = (await sandbox.files.list("/tmp", { depth: 2 })).map((entry) => [entry.path, entry.type, entry.owner, entry.permissions]);
  assert.deepEqual(entries, [["/tmp/b", "dir", "user", "drwxr-xr-x"], ["/tmp/b/small", "file", "user", "-rw-r--r--"]]);
  assert.equal(await sandbox.files.makeDir("/tmp/b"), false);
  await sandbox.files.remove("/opt/new");
  await assert.rejects(sandbox.files.read("/opt/new/large"), sdk.NotFoundError);
  await assert.rejects(sandbox.files.read("/tmp"), sdk.InvalidArgumentError);
  if (isLatest) {
    await sandbox.files.write("tagged", "", { metadata: { old: "1" } });
    await sandbox.files.write("tagged", "", { metadata: { new: "2" } });
    assert.deepEqual((await sandbox.files.getInfo("tagged")).metadata, { new: "2" });
  }
});

test("a watch is streamed or polled", async (context) => {
  const sandbox = await createSandbox(context);
  await sandbox.files.makeDir("watched/inner");
  const streamed: string[] = [];
  const handle = await sandbox.files.watchDir("watched", (event) => void streamed.push(`${event.type} ${event.name}`), { recursive: true });
  const watcher = await callFilesystem<object>(sandbox, "CreateWatcher", { path: "watched/inner", includeEntry: true });
  await sandbox.files.write("watched/inner/file", "text");
  await waitUntil("the streamed events", async () => streamed.length >= 2);
  assert.deepEqual(streamed, ["create inner/file", "write inner/file"]);
  await handle.stop();

  type Polled = { events: { type: string; entry: { size: string } }[]; code?: string };
  const polled: string[] = [];
  await waitUntil("the polled events", async () => {
    const { events } = await callFilesystem<Polled>(sandbox, "GetWatcherEvents", watcher);
    return polled.push(...events.map((event) => `${event.type} ${event.entry.size}`)) >= 2;
  });
  assert.deepEqual(polled, ["EVENT_TYPE_CREATE 4", "EVENT_TYPE_WRITE 4"]);
  await callFilesystem(sandbox, "RemoveWatcher", watcher);
  assert.equal((await callFilesystem<Polled>(sandbox, "GetWatcherEvents", watcher)).code, "not_found");
});
