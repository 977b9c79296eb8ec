// For each line "create", creates a sandbox with E2B's SDK and prints the output of a command in it. The line "kill" removes it.
import { createInterface } from "node:readline";
import { Sandbox } from "e2b";

let sandbox: Sandbox | undefined;
for await (const line of createInterface({ input: process.stdin })) {
  if (line === "create") {
    sandbox = await Sandbox.create();
    process.stdout.write((await sandbox.commands.run("echo hi")).stdout);
  } else {
    console.log(String(await sandbox?.kill()));
  }
}
