import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { test } from "node:test";
import { createSandbox, isLatest, runCommand, Sandbox, sdk, waitUntil } from "./sdk.ts";

test("a sandbox has its variables, user and metadata, and is gone after kill", async (context) => {
  const metadata = { "a key": "a=b&c %20+é" };
  const sandbox = await createSandbox(context, { envs: { GREETING: "hello" }, metadata, timeoutMs: 60_000 });
  assert.equal(await runCommand(sandbox, 'echo "$GREETING $(id -un) $HOME $PWD $(sudo id -un)"'), "hello user /home/user /home/user root");
  assert.equal(await runCommand(sandbox, 'echo "$E2B_SANDBOX $E2B_SANDBOX_ID $E2B_TEMPLATE_ID"'), `true ${sandbox.sandboxId} base`);
  const info = await sandbox.getInfo();
  assert.deepEqual([info.templateId, info.state, info.metadata], ["base", "running", metadata]);
  const listed = await Sandbox.list({ query: { metadata } }).nextItems();
  assert.deepEqual(listed.map((item) => item.sandboxId), [sandbox.sandboxId]);

  await Sandbox.connect(sandbox.sandboxId, { timeoutMs: 1000 });
  assert.deepEqual((await sandbox.getInfo()).endAt, info.endAt);
  await Sandbox.connect(sandbox.sandboxId, { timeoutMs: 600_000 });
  assert.ok((await sandbox.getInfo()).endAt > info.endAt);
  const [sample] = await sandbox.getMetrics();
  assert.ok(sample && sample.memUsed > 0 && sample.memUsed < sample.memTotal && sample.diskUsed > 0, JSON.stringify(sample));

  assert.equal(await Sandbox.kill(sandbox.sandboxId), true);
  assert.equal(await Sandbox.kill(sandbox.sandboxId), false);
  assert.equal(await sandbox.isRunning(), false);
  await assert.rejects(Sandbox.connect(sandbox.sandboxId), sdk.NotFoundError);
  await assert.rejects(Sandbox.create({ apiKey: `e2b_${"0".repeat(40)}` }), sdk.AuthenticationError);
  await assert.rejects(Sandbox.create("unknown"), /template 'unknown' not found/);
});

test("a pause keeps processes, and pages list each sandbox once", async (context) => {
  const metadata = { test: "pause" };
  const paused = await createSandbox(context, { metadata });
  const running = await createSandbox(context, { metadata });
  const handle = await paused.commands.run("sleep 600", { background: true, timeoutMs: 0 });
  await handle.disconnect();
  assert.equal(await paused.pause(), true);
  assert.equal(await paused.pause(), false);
  assert.equal(await paused.isRunning(), false);

  const pages = Sandbox.list({ query: { metadata }, limit: 1 });
  const listed: string[] = [];
  while (pages.hasNext) listed.push(...(await pages.nextItems()).map((item) => `${item.sandboxId} ${item.state}`));
  assert.deepEqual(listed, [`${running.sandboxId} running`, `${paused.sandboxId} paused`]);
  assert.equal((await Sandbox.list({ query: { metadata, state: ["paused"] } }).nextItems()).length, 1);

  await paused.connect();
  assert.deepEqual((await paused.commands.list()).map((item) => item.pid), [handle.pid]);
  if (isLatest) {
    await paused.pause({ mode: "filesystem" });
    await paused.connect();
    assert.deepEqual(await paused.commands.list(), []);
  }
});

test("a timeout kills a sandbox, or pauses it until traffic resumes it", async (context) => {
  const killed = await createSandbox(context);
  const paused = await createSandbox(context, { lifecycle: { onTimeout: "pause", autoResume: true } });
  await paused.files.write("kept", "text");
  await killed.setTimeout(0);
  await paused.setTimeout(0);
  await waitUntil("the kill", async () => !(await killed.isRunning()));
  await waitUntil("the pause", async () => (await paused.getInfo()).state === "paused");
  assert.equal(await paused.files.read("kept"), "text");
  const info = await paused.getInfo();
  assert.ok(info.state === "running" && info.endAt.getTime() > Date.now() + 60_000, JSON.stringify(info));
});

test("a snapshot outlasts its sandbox, and a fork has the files", async (context) => {
  const source = await createSandbox(context, { envs: { GREETING: "hello" } });
  await runCommand(source, "echo home >file && echo system | sudo tee /opt/file");
  const { snapshotId } = await source.createSnapshot();
  assert.deepEqual((await source.listSnapshots().nextItems()).map((item) => item.snapshotId), [snapshotId]);
  if (isLatest) {
    await assert.rejects(source.createSnapshot({ mode: "full" }), /does not support memory/);
    for (const fork of await source.fork({ count: 2, timeoutMs: 60_000 })) {
      assert.ok(!(fork instanceof Error), String(fork));
      assert.equal(await runCommand(fork, 'echo "$GREETING" >>file && cat file /opt/file'), "home\nhello\nsystem");
      assert.equal(await runCommand(fork, 'echo "$E2B_SANDBOX_ID"'), fork.sandboxId);
      await fork.kill();
    }
  }
  await source.kill();
  const copy = await createSandbox(context, {}, snapshotId);
  assert.equal(await Sandbox.deleteSnapshot(snapshotId), true);
  assert.equal(await Sandbox.deleteSnapshot(snapshotId), false);
  assert.equal(await runCommand(copy, "cat file /opt/file && stat -c %U file /opt/file"), "home\nsystem\nuser\nroot");
});

test("network settings narrow the profile's policy, and never widen it", async (context) => {
  // The profile allows the first port of the host's loopback, and not the second.
  const ports = [18080, 18081];
  for (const port of ports) {
    const server = createServer((_, response) => response.end("reached")).listen(port, "127.0.0.1");
    context.after(() => server.close());
    await once(server, "listening");
  }
  const sandbox = await createSandbox(context, { allowInternetAccess: false });
  const command = ports.map((port) => `curl -fs http://host.berth.internal:${port} || printf refused`).join("; printf ' '; ");
  assert.equal(await runCommand(sandbox, command), "refused refused");
  await sandbox.updateNetwork({ denyOut: [sdk.ALL_TRAFFIC], allowOut: ["host.berth.internal", "127.0.0.0/8"] });
  assert.equal(await runCommand(sandbox, command), "reached refused");
  assert.deepEqual((await sandbox.getInfo()).network?.denyOut, [sdk.ALL_TRAFFIC]);
  await sandbox.updateNetwork({ denyOut: ["127.0.0.0/8", "::1"] });
  assert.equal(await runCommand(sandbox, command), "refused refused");
  await sandbox.updateNetwork({});
  assert.equal(await runCommand(sandbox, command), "reached refused");
});
