import assert from "node:assert/strict";
import { test } from "node:test";
import { createSandbox, type Sandbox, usesDomain, waitUntil } from "./sdk.ts";

function fetchPort(sandbox: Sandbox, port: number, headers: Record<string, string> = {}): Promise<Response> {
  return fetch(`${usesDomain ? "https" : "http"}://${sandbox.getHost(port)}/file`, { headers });
}

test("a port is public, unless the sandbox requires its own traffic token", async (context) => {
  const open = await createSandbox(context);
  const closed = await createSandbox(context, { network: { allowPublicTraffic: false } });
  const getHeaders = (sandbox: Sandbox): Record<string, string> => ({ "e2b-traffic-access-token": sandbox.trafficAccessToken ?? "" });
  for (const sandbox of [open, closed]) {
    await sandbox.files.write("file", sandbox.sandboxId);
    await (await sandbox.commands.run("python3 -m http.server 8000", { background: true })).disconnect();
  }
  await waitUntil("the public server", async () => (await fetchPort(open, 8000)).ok);
  await waitUntil("the private server", async () => (await fetchPort(closed, 8000, getHeaders(closed))).ok);
  assert.equal(await (await fetchPort(open, 8000)).text(), open.sandboxId);
  assert.equal((await fetchPort(open, 8001)).status, 502);
  assert.equal((await fetchPort(closed, 8000)).status, 403);
  assert.equal((await fetchPort(closed, 8000, getHeaders(open))).status, 403);
  assert.equal(await (await fetch(await closed.downloadUrl("file"))).text(), closed.sandboxId);
});
