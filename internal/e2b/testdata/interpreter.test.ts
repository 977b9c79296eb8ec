import assert from "node:assert/strict";
import { test } from "node:test";
import { Sandbox } from "@e2b/code-interpreter";
import { isLatest, sdk, Template } from "./sdk.ts";

test("the code interpreter keeps state in each context", { skip: !isLatest }, async (context) => {
  const sandbox = await Sandbox.create({ envs: { GREETING: "hello" } });
  context.after(() => sandbox.kill());
  await sandbox.runCode("import os; total = 41");
  const execution = await sandbox.runCode("print(os.environ['GREETING'], os.getcwd()); total + 1");
  assert.deepEqual([execution.logs.stdout.join(""), execution.text], ["hello /home/user\n", "42"]);

  const other = await sandbox.createCodeContext();
  assert.equal((await sandbox.runCode("total", { context: other })).error?.name, "NameError");
  assert.ok((await sandbox.listCodeContexts()).some((item) => item.id === other.id));
  await sandbox.removeCodeContext(other);
});

test("root has the template's PATH, also where the user owns it", { skip: !isLatest }, async (context) => {
  const template = Template()
    .fromTemplate("code-interpreter-v1")
    .setEnvs({ PATH: "/home/user/venv/bin:$PATH" })
    .runCmd("python3 -m venv --without-pip venv")
    .setStartCmd("sudo /root/.jupyter/start-up.sh", sdk.waitForPort(49999));
  await Template.build(template, "with-venv");
  context.after(() => Template.delete("with-venv"));
  const sandbox = await Sandbox.create("with-venv");
  context.after(() => sandbox.kill());
  assert.equal((await sandbox.runCode("import sys; sys.prefix")).text, "/home/user/venv");
  const shellOutput = (await sandbox.runCode("command -v python3", { language: "bash" })).logs.stdout.join("");
  assert.equal(shellOutput, "/home/user/venv/bin/python3\n");
  const { stdout } = await sandbox.commands.run("grep -z ^PATH= /proc/$$/environ; true", { user: "root" });
  assert.match(stdout, /^PATH=\/home\/user\/venv\/bin:/);
});

const endings: Record<string, (sandbox: Sandbox) => Promise<unknown>> = {
  "is killed": (sandbox) => sandbox.kill(),
  expires: (sandbox) => sandbox.setTimeout(0),
};
for (const [ending, endSandbox] of Object.entries(endings)) {
  test(`a call in a sandbox that ${ending} fails with the SDK's own error`, { skip: !isLatest }, async () => {
    const sandbox = await Sandbox.create();
    const failures: Promise<void>[] = [];
    for (const user of ["user", "root"]) {
      const command = await sandbox.commands.run("sleep 600", { background: true, user });
      failures.push(assert.rejects(command.wait(), sdk.SandboxNotRunningError));
    }
    const { promise: hasStarted, resolve: onStdout } = Promise.withResolvers<unknown>();
    failures.push(assert.rejects(sandbox.runCode("import time; print(1); time.sleep(600)", { onStdout }), { name: "TimeoutError" }));
    await hasStarted;
    await Promise.all([endSandbox(sandbox), ...failures]);
  });
}
