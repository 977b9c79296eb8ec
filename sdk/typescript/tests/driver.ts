// Makes the calls of ../../scenarios.yaml for internal/sdktest: one JSON line of concurrent calls in, one line of outcomes out.

import fs from "node:fs";
import { Socket } from "node:net";

import { Client, type ClientOptions, Sandbox } from "@berth/sdk";

interface Request {
  operation: "call" | "next" | "dispose";
  name: string;
  args: unknown[];
  options: Record<string, unknown>;
  save: string;
  cancellable: boolean;
}

const recorded: unknown[] = [];
const variables: Record<string, any> = {
  Client: Object.assign((options: ClientOptions) => new Client(options), { getDefault: Client.getDefault }),
  Sandbox,
  chdir: process.chdir,
  record: (value: unknown) => recorded.push(value),
  recorded,
  clearRecorded: () => recorded.splice(0),
};
const iterators = new Map<string, AsyncIterator<unknown>>();
let controller = new AbortController();
process.on("SIGINT", () => controller.abort(Object.assign(new Error(), { name: "Cancelled" })));

function toCamelCase(name: string): string {
  return name.replaceAll(/_([a-z])/g, (_, letter: string) => letter.toUpperCase());
}

/** Returns the value at a dotted name, bound to its owner if it is a method. */
function resolveName(name: string): any {
  const keys = toCamelCase(name).split(".");
  const owner = keys.slice(0, -1).reduce((value, key) => value[key], variables);
  const key = keys.at(-1)!;
  if (!(key in owner)) throw new TypeError(`${name} does not exist`);
  return typeof owner[key] === "function" ? owner[key].bind(owner) : owner[key];
}

function decodeArgument(value: any): unknown {
  if (typeof value === "string" && value.startsWith("@")) return resolveName(value.slice(1));
  return value?.hex ? Buffer.from(value.hex, "hex") : (value ?? undefined);
}

function encodeValue(value: any): unknown {
  if (Buffer.isBuffer(value)) return { hex: value.toString("hex"), text: value.toString() };
  if (value instanceof Date) return "<date>";
  if (value instanceof Socket) return {};
  if (Array.isArray(value)) return value.map(encodeValue);
  if (typeof value !== "object" || value === null) return value ?? null;
  return Object.fromEntries(Object.getOwnPropertyNames(value).map((name) => [name, encodeValue(value[name])]));
}

async function runOperation(request: Request): Promise<unknown> {
  const target = resolveName(request.name);
  if (request.operation === "dispose") {
    await using _disposed = target;
    return null;
  }
  if (request.operation === "next") {
    return (await iterators.getOrInsertComputed(request.name, () => target[Symbol.asyncIterator]()).next()).value;
  }
  if (typeof target !== "function") return target;
  const options = Object.entries(request.options).map(([name, value]) => [toCamelCase(name), decodeArgument(value)]);
  if (request.cancellable) options.push(["signal", controller.signal]);
  return target(...request.args.map(decodeArgument), ...(options.length > 0 ? [Object.fromEntries(options)] : []));
}

async function runRequest(request: Request): Promise<object> {
  try {
    const value = await runOperation(request);
    if (request.save) variables[toCamelCase(request.save)] = value;
    iterators.delete(request.save);
    return { value: encodeValue(value) };
  } catch (error) {
    return { error: (error as Error).name, value: encodeValue(error) };
  }
}

/** Blocks the event loop between batches, as synchronous work in an application does. Returns "" at the end of stdin. */
function readLine(): string {
  const chunks: Buffer[] = [];
  while (chunks.at(-1)?.at(-1) !== "\n".charCodeAt(0)) {
    const buffer = Buffer.alloc(1 << 16);
    const size = fs.readSync(0, buffer);
    if (size === 0) return "";
    chunks.push(buffer.subarray(0, size));
  }
  return Buffer.concat(chunks).toString();
}

for (let line = readLine(); line; line = readLine()) {
  controller = new AbortController();
  const response = JSON.stringify(await Promise.all(JSON.parse(line).map(runRequest)));
  await new Promise((resolve) => process.stdout.write(`${response}\n`, resolve));
}
