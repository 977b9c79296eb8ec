import { randomBytes } from "node:crypto";
import path from "node:path";

import { Client } from "./client.ts";
import { type CodeCallbacks, type CodeResult, collectCodeEvents, decodeCodeResult } from "./code.ts";
import { toBuffer } from "./encoding.ts";
import { CommandError, NoSandboxError } from "./errors.ts";
import { Files } from "./files.ts";
import { decodeForkList, decodeSandboxInfo } from "./generated/decoders.ts";
import type { SandboxInfo } from "./generated/models.ts";
import type { CodeOptions, CommandOptions, ForkOptions, OpenOptions, RequestOptions, TerminalOptions } from "./generated/options.ts";
import { Contexts, Network, Project, SandboxRoutes, Snapshots } from "./generated/routes.ts";
import { Jobs } from "./jobs.ts";
import { Ports } from "./ports.ts";
import type { Scope } from "./resource.ts";
import { decodeResult, type Result } from "./results.ts";
import { CommandStream } from "./stream.ts";
import { Terminal } from "./terminal.ts";

export interface SandboxOptions extends OpenOptions {
  /** The sandbox's id: any text. */
  task?: string | undefined;
  /** It defaults to the process's shared client. */
  client?: Client | undefined;
}

export interface TemporaryOptions {
  /** The task is this, by default tmp, and a random suffix. */
  prefix?: string | undefined;
}

export interface FindOptions extends RequestOptions {
  /** The project directory, if the sandbox has one. */
  mount?: string | undefined;
  /** It defaults to the process's shared client. */
  client?: Client | undefined;
}

export interface StreamOptions extends CommandOptions {
  /** The command's whole input. Text is sent as UTF-8. */
  stdin?: string | Uint8Array | undefined;
}

export interface RunOptions extends StreamOptions {
  /** Throw CommandError if the exit code is not zero. */
  check?: boolean | undefined;
}

function buildScope(client: Client, task: string, mount: string | undefined): Scope {
  if (["", ".", "..", "/"].includes(task)) return { ...client.scope, path: "/sandboxes/-", query: { mount, task } };
  return { ...client.scope, path: `/sandboxes/${encodeURIComponent(task)}`, query: mount ? { mount } : {} };
}

/** Returns a new task. With an existing one, closing a temporary sandbox could purge persistent files. */
function generateTask(prefix = "tmp"): string {
  return `${prefix}-${randomBytes(8).toString("hex")}`;
}

function buildCommand(command: string, options: StreamOptions): RequestOptions & Record<string, unknown> {
  return { ...options, command, stdin: options.stdin && toBuffer(options.stdin).toString("base64"), encoding: "base64" };
}

/** A sandbox, from `open`, `openTemporary`, `find` or a fork. */
export class Sandbox extends SandboxRoutes implements AsyncDisposable {
  readonly client: Client;
  /** Its state when this object was created. `inspect` gets the current one. */
  readonly info: SandboxInfo;
  readonly task: string;
  readonly contexts: Contexts = new Contexts(this.scope);
  readonly files: Files = new Files(this.scope);
  readonly jobs: Jobs = new Jobs(this.scope);
  readonly network: Network = new Network(this.scope);
  readonly ports: Ports = new Ports(this.scope);
  readonly project: Project = new Project(this.scope);
  readonly snapshots: Snapshots = new Snapshots(this.scope);
  #purgesOnClose: boolean;

  private constructor(client: Client, info: SandboxInfo, isTemporary: boolean) {
    super(buildScope(client, info.task, info.mount));
    this.client = client;
    this.info = info;
    this.task = info.task;
    this.#purgesOnClose = isTemporary;
  }

  static async #create({ client = Client.getDefault(), ...options }: SandboxOptions, isTemporary: boolean): Promise<Sandbox> {
    if (options.projectDir || options.copyCwd || options.mountCwd) options.projectDir = path.resolve(options.projectDir ?? "");
    const data = await client.fetchJson("POST", "/sandboxes", { ...options, [isTemporary ? "ephemeral" : "reuse"]: true });
    return new Sandbox(client, decodeSandboxInfo(data), isTemporary);
  }

  /** Opens a task's persistent sandbox, and creates it if necessary. Disposing of the object keeps the sandbox. */
  static open(options: SandboxOptions = {}): Promise<Sandbox> {
    return Sandbox.#create({ ...options, task: options.task ?? "default" }, false);
  }

  /** Creates a sandbox that is purged when it is disposed of or its server exits. */
  static openTemporary({ prefix, ...options }: Omit<SandboxOptions, "task"> & TemporaryOptions = {}): Promise<Sandbox> {
    return Sandbox.#create({ ...options, task: generateTask(prefix) }, true);
  }

  /** Returns an existing sandbox without starting it, or throws NoSandboxError. */
  static async find(task: string, { client = Client.getDefault(), mount, signal }: FindOptions = {}): Promise<Sandbox> {
    return new Sandbox(client, await new SandboxRoutes(buildScope(client, task, mount)).inspect({ signal }), false);
  }

  /** Purges a temporary sandbox, with its files and snapshots. A persistent one is not affected. */
  async close(): Promise<void> {
    if (!this.#purgesOnClose) return;
    try {
      await this.remove({ purge: true });
    } catch (error) {
      if (!(error instanceof NoSandboxError)) throw error;
    }
    this.#purgesOnClose = false;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  [Symbol.for("nodejs.util.inspect.custom")](): string {
    return `Sandbox <${JSON.stringify(this.task)} on ${this.info.backend}>`;
  }

  /**
   * Runs shell text in a shell that keeps its state, and waits for it. Aborting the signal ends the command.
   * Output beyond maxOutput is truncated; `stream` delivers all of it.
   */
  async run(command: string, { check, ...options }: RunOptions = {}): Promise<Result> {
    const result = decodeResult(await this.fetchJson("POST", "/exec", buildCommand(command, options)));
    if (check && result.exitCode !== 0) throw new CommandError(result);
    return result;
  }

  /** Runs shell text as `run` does, and delivers its output as it is written. */
  stream(command: string, options: StreamOptions = {}): CommandStream {
    return new CommandStream(this, Object.assign(buildCommand(command, options), { stream: true }));
  }

  /** Runs code in a context that keeps its variables. Aborting the signal interrupts it. */
  async runCode(code: string, { onStdout, onStderr, onResult, ...options }: CodeOptions & CodeCallbacks = {}): Promise<CodeResult> {
    if (!(onStdout || onStderr || onResult)) return decodeCodeResult(await this.fetchJson("POST", "/code", { ...options, code }));
    return collectCodeEvents(this.fetchEvents("POST", "/code", { ...options, code, stream: true }), { onStdout, onStderr, onResult });
  }

  /** Starts an interactive shell, or command, on a pseudo-terminal. */
  openTerminal(options: TerminalOptions & { env?: Record<string, string> } = {}): Promise<Terminal> {
    return Terminal.open(this, options);
  }

  /** Copies this sandbox, or a snapshot of it, to a new persistent sandbox. Processes are not copied. */
  async fork(task: string, options: ForkOptions = {}): Promise<Sandbox> {
    return new Sandbox(this.client, decodeSandboxInfo(await this.fetchJson("POST", "/fork", { ...options, task })), false);
  }

  /** Forks to a sandbox that is purged when it is disposed of or its server exits. */
  async forkTemporary({ prefix, ...options }: ForkOptions & TemporaryOptions = {}): Promise<Sandbox> {
    const data = await this.fetchJson("POST", "/fork", { ...options, task: generateTask(prefix), ephemeral: true });
    return new Sandbox(this.client, decodeSandboxInfo(data), true);
  }

  /** Forks to the tasks prefix-1 to prefix-count, all or none. For temporary forks, prefix gets a random suffix. */
  async forkMany(prefix: string, count: number, options: ForkOptions & { temporary?: boolean } = {}): Promise<Sandbox[]> {
    const { temporary = false, ...forkOptions } = options;
    const task = temporary ? generateTask(prefix) : prefix;
    const data = await this.fetchJson("POST", "/forks", { ...forkOptions, task, count, ephemeral: temporary });
    return decodeForkList(data).sandboxes.map((info) => new Sandbox(this.client, info, temporary));
  }
}
