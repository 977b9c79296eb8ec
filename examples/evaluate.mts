// Prepares an environment once, and runs many attempts in forks of it. docs/evaluation.md explains it.
//
//   cd PROJECT && node evaluate.mts [--attempts 200] [--concurrency 8] >results.jsonl

import { parseArgs } from "node:util";

import { Client, Sandbox } from "@berth/sdk";

// Install dependencies here. This installs the checker outside the project, so that no diff has it.
const prepareCommand = `echo '[ "$(sh solution.sh 5)" = 15 ]' >~/check.sh`;
const checkCommand = "sh ~/check.sh";
// The TTL removes the sandboxes even if the server is killed together with this program. Forks inherit it.
const ttlSeconds = 6 * 3600;

/** Replace this with an agent. It should write a script that triples its argument, which only attempt 3 does. */
async function runAgent(sandbox: Sandbox, attempt: number): Promise<void> {
  await sandbox.run("echo 'echo $(($1 * '$ATTEMPT'))' >>solution.sh", { env: { ATTEMPT: String(attempt) }, check: true });
}

async function runAttempt(base: Sandbox, attempt: number): Promise<boolean> {
  await using fork = await base.forkTemporary({ snapshot: "prepared" });
  await runAgent(fork, attempt);
  const check = await fork.run(checkCommand, { timeoutSeconds: 60 });
  const diff = await fork.project.diff();
  const hasPassed = check.exitCode === 0;
  console.log(JSON.stringify({ attempt, passed: hasPassed, diff: diff.toString() }));
  return hasPassed;
}

async function runEvaluation(attemptCount: number, concurrency: number): Promise<void> {
  await using client = new Client();
  await using base = await Sandbox.openTemporary({ client, copyCwd: true, ttlSeconds });
  await base.run(prepareCommand, { check: true });
  await base.snapshots.save("prepared");

  // The workers share one iterator, so each attempt runs once.
  const attempts = Array.from({ length: attemptCount }, (_, index) => index + 1).values();
  let passedCount = 0;
  async function runWorker(): Promise<void> {
    for (const attempt of attempts) {
      if (await runAttempt(base, attempt)) passedCount++;
    }
  }
  await Promise.all(Array.from({ length: concurrency }, runWorker));
  console.error(`${passedCount} of ${attemptCount} attempts passed`);
}

const { values } = parseArgs({ options: { attempts: { type: "string", default: "200" }, concurrency: { type: "string", default: "8" } } });
if (![values.attempts, values.concurrency].every((text) => /^[1-9]\d*$/.test(text))) {
  throw new RangeError("--attempts and --concurrency must be positive integers");
}
await runEvaluation(Number(values.attempts), Number(values.concurrency));
