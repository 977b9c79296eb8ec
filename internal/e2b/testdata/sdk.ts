// The release of E2B's SDK that E2B_TEST_PACKAGE names. The other variables point it at `berth serve`.
import dns from "node:dns";
import type { TestContext } from "node:test";
import { setTimeout } from "node:timers/promises";
import type * as E2B from "e2b";

const packageName = process.env.E2B_TEST_PACKAGE ?? "e2b";

/** Whether the SDK has the features that came after 2.31. */
export const isLatest: boolean = packageName === "e2b";
/** Whether the SDK reaches the server by E2B_DOMAIN, with TLS. */
export const usesDomain: boolean = process.env.E2B_DOMAIN !== undefined;

// The tests' network namespace has no resolver that would map the names below localhost to loopback.
const lookup = dns.lookup;
dns.lookup = ((name: string, ...rest: unknown[]): void => {
  Reflect.apply(lookup, dns, [name.endsWith(".localhost") ? "127.0.0.1" : name, ...rest]);
}) as typeof dns.lookup;

export const sdk: typeof E2B = await import(packageName);
export const { Sandbox, Template } = sdk;
export type Sandbox = E2B.Sandbox;

/** Creates a sandbox that is killed when the test ends. */
export async function createSandbox(context: TestContext, options: E2B.SandboxOpts = {}, template = "base"): Promise<Sandbox> {
  const sandbox = await Sandbox.create(template, options);
  context.after(() => sandbox.kill());
  return sandbox;
}

/** Returns the output of a command that must succeed. */
export async function runCommand(sandbox: Sandbox, command: string): Promise<string> {
  return (await sandbox.commands.run(command)).stdout.trim();
}

/** Polls a condition, and fails if it is still false after a minute. */
export async function waitUntil(description: string, condition: () => Promise<boolean>): Promise<void> {
  const deadline = Date.now() + 60_000;
  while (!(await condition())) {
    if (Date.now() > deadline) throw new Error(`timed out waiting for ${description}`);
    await setTimeout(25);
  }
}
