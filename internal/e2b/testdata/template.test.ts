import assert from "node:assert/strict";
import { mkdirSync, mkdtempDisposableSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { createSandbox, isLatest, runCommand, sdk, Template, waitUntil } from "./sdk.ts";

test("a template has its steps, and each sandbox runs its start command", async (context) => {
  using directory = mkdtempDisposableSync("context-");
  mkdirSync(join(directory.path, "src"));
  writeFileSync(join(directory.path, "src", "a.txt"), "a\n");
  writeFileSync(join(directory.path, "it's $B.txt"), "b\n");
  const text = "two\nlines with \"quotes\", \\ and `ticks` $(id)";
  const template = Template({ fileContextPath: directory.path })
    .fromBaseImage()
    .setEnvs({ TEXT: text, PATH: "/opt/bin:$PATH" })
    .setWorkdir("/srv/my app")
    .copy("src/*.txt", "src/")
    .copy("it's $B.txt", "/opt/b.txt", { user: "root", mode: 0o604 })
    .runCmd("echo built by $(id -un)\nid -un >builder")
    .runCmd("id -un >>builder", { user: "root" })
    .setStartCmd("echo started >/tmp/ready; sleep 600", sdk.waitForFile("/tmp/ready"));
  const log: string[] = [];
  const { buildId } = await Template.build(template, "app", {
    cpuCount: 2,
    memoryMB: 640,
    onBuildLogs: (entry) => log.push(entry.message),
  });
  assert.ok(log.some((line) => line.endsWith("built by user")), log.join("\n"));
  assert.deepEqual([await Template.exists("app"), await Template.exists("other")], [true, false]);

  await Template.assignTags("app", "stable");
  assert.deepEqual((await Template.getTags("app")).map((item) => [item.tag, item.buildId]), [["default", buildId], ["stable", buildId]]);
  const sandbox = await createSandbox(context, { timeoutMs: 120_000 }, "app:stable");
  assert.equal(await runCommand(sandbox, "pwd; cat /tmp/ready builder src/a.txt /opt/b.txt"), "/srv/my app\nstarted\nuser\nroot\na\nb");
  assert.equal(await runCommand(sandbox, "stat -c '%U %a' src/a.txt /opt/b.txt"), "user 644\nroot 604");
  assert.equal(await runCommand(sandbox, 'printf %s "$TEXT"'), text);
  const info = await sandbox.getInfo();
  assert.ok(info.memoryMB === 640 && info.endAt.getTime() <= Date.now() + 120_000, JSON.stringify(info));

  await Template.removeTags("app", "stable");
  await assert.rejects(sdk.Sandbox.create("app:stable"), /not found/);
  if (isLatest) {
    assert.equal((await Template.getInfo("app")).defaultBuild?.buildId, buildId);
    assert.deepEqual((await Template.list().nextItems()).map((item) => item.templateId), ["app"]);
    assert.equal(await Template.delete("app"), true);
  }
});

test("a failed step or start command fails the build, and stores no template", { skip: !isLatest }, async () => {
  const failedStep = Template().fromTemplate("base").runCmd("echo the cause >&2; exit 3");
  await assert.rejects(Template.build(failedStep, "failed"), { name: "BuildError", message: /^step 1: .*3.*the cause$/s });
  const failedStart = Template().fromTemplate("base").setStartCmd("echo the cause; exit 3", "false");
  await assert.rejects(Template.build(failedStart, "failed"), { name: "BuildError", message: /start command failed.*the cause/s });
  assert.equal(await Template.exists("failed"), false);
});

test("a template from an image gets its users and keeps its PATH", { skip: !isLatest }, async (context) => {
  const template = Template().fromImage("e2b-base").setEnvs({ PATH: "/opt/bin:$PATH" }).setUser("builder");
  await Template.build(template, "from-image");
  const sandbox = await createSandbox(context, {}, "from-image");
  assert.equal(await runCommand(sandbox, 'echo "$(id -un) $PWD ${PATH%%:*}"'), "builder /home/builder /opt/bin");
  assert.equal(await runCommand(sandbox, "touch /code/new /usr/local/bin/new && echo written"), "written");
});

test("a create that its client abandons leaves no sandbox", { skip: !isLatest }, async () => {
  const template = Template().fromTemplate("base").setStartCmd("true", 'test -z "$NEVER_READY"');
  await Template.build(template, "never-ready");
  const metadata = { scenario: "abandoned" };
  const countSandboxes = async (): Promise<number> => (await sdk.Sandbox.list({ query: { metadata } }).nextItems()).length;
  const controller = new AbortController();
  const rejection = assert.rejects(sdk.Sandbox.create("never-ready", { metadata, envs: { NEVER_READY: "1" }, signal: controller.signal }));
  await waitUntil("the sandbox's creation", async () => (await countSandboxes()) === 1);
  controller.abort();
  await rejection;
  await waitUntil("the sandbox's removal", async () => (await countSandboxes()) === 0);
});
