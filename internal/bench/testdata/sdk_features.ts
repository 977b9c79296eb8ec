// For each line of stdin, which is a JSON array of an operation's name and arguments, runs it and prints one line.

import { createInterface } from "node:readline";

import { Client, Sandbox } from "@berth/sdk";

const client = Client.getDefault();
const info = (await Array.fromAsync(client.listSandboxes())).find(({ task }) => task === "default")!;
const sandbox = await Sandbox.find(info.task, { mount: info.mount });
const labels = { role: "try" };

async function sumSizes<T>(items: AsyncIterable<T>, getSize: (item: T) => number): Promise<number> {
  let size = 0;
  for await (const item of items) size += getSize(item);
  return size;
}

async function streamCell(code: string): Promise<number> {
  const result = await sandbox.runCode(code, { onStdout: () => {} });
  return result.results.reduce((size, display) => size + (display.html?.length ?? 0), result.stdout.length);
}

async function fetchFile(path: string): Promise<number> {
  const socket = await sandbox.ports.connect(8000);
  socket.write(`GET /${path} HTTP/1.0\r\n\r\n`);
  return sumSizes<Buffer>(socket, (data) => data.length);
}

const operations: Record<string, (...args: string[]) => Promise<unknown>> = {
  connect: async () => sandbox.task,
  upload: (source, destination) => sandbox.files.upload(source, destination),
  download: (source, destination) => sandbox.files.download(source, destination),
  search: (path, pattern) => sandbox.files.search(pattern, { path }),
  stream: (command, shell) => sumSizes(sandbox.stream(command, { shell }), (chunk) => chunk.data.length),
  terminal: async (command) => sumSizes(await sandbox.openTerminal({ command }), (data) => data.length),
  fetch: fetchFile,
  streamCell,
  runCell: async (code) => (await sandbox.runCode(code)).text,
  diff: async () => (await sandbox.project.diff()).length,
  apply: async () => (await sandbox.project.apply()).changes.length,
  sync: async () => (await sandbox.project.sync()).changes.length,
  saveSnapshot: (name) => sandbox.snapshots.save(name),
  listSnapshots: () => sandbox.snapshots.list(),
  restore: (name) => sandbox.snapshots.restore(name),
  forkMany: async (count) => (await sandbox.forkMany("try", Number(count), { labels })).map((fork) => fork.task),
  listForks: () => Array.fromAsync(client.listSandboxes({ labels }), ({ task }) => task),
  deny: (...entries) => sandbox.network.deny(entries),
  startService: async (command) => (await sandbox.jobs.start(command, { restart: true })).id,
  importImage: async (path) => (await client.images.importArchive(path, "imported")).name,
  buildImage: async (path) => (await client.images.build("built", path)).name,
  listImages: async () => (await client.images.list()).map((image) => image.name),
};

for await (const line of createInterface(process.stdin)) {
  const [name, ...args] = JSON.parse(line);
  const result = await operations[name]!(...args);
  console.log(typeof result === "object" ? JSON.stringify(result) : String(result));
}
