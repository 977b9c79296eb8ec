// For each line of stdin, times that many warm commands, and prints their durations in nanoseconds.

import assert from "node:assert/strict";
import { createInterface } from "node:readline";

import { Sandbox } from "@berth/sdk";

const sandbox = await Sandbox.open();
for await (const line of createInterface(process.stdin)) {
  const durations: number[] = [];
  while (durations.length < Number(line)) {
    const start = process.hrtime.bigint();
    assert.equal((await sandbox.run("echo hi")).stdout, "hi\n");
    durations.push(Number(process.hrtime.bigint() - start));
  }
  console.log(JSON.stringify(durations));
}
