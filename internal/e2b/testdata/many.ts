// Runs as many sandboxes at once as the first argument says.
import assert from "node:assert/strict";
import { runCommand, Sandbox } from "./sdk.ts";

const count = Number(process.argv[2]);
const metadata = { test: "many" };
console.time("create");
const sandboxes = await Promise.all(Array.from({ length: count }, () => Sandbox.create({ metadata, timeoutMs: 900_000 })));
console.timeEnd("create");

console.time("write and run");
await Promise.all(sandboxes.map((sandbox) => sandbox.files.write("id", sandbox.sandboxId)));
const outputs = await Promise.all(sandboxes.map((sandbox) => runCommand(sandbox, "cat id")));
assert.deepEqual(outputs, sandboxes.map((sandbox) => sandbox.sandboxId));
console.timeEnd("write and run");

const pages = Sandbox.list({ query: { metadata } });
const listed: string[] = [];
while (pages.hasNext) listed.push(...(await pages.nextItems()).map((item) => item.sandboxId));
assert.deepEqual(listed.toSorted(), outputs.toSorted());

console.time("kill");
await Promise.all(sandboxes.map((sandbox) => sandbox.kill()));
console.timeEnd("kill");
assert.deepEqual(await Sandbox.list({ query: { metadata } }).nextItems(), []);
