import { type ChildProcess, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import https from "node:https";
import type { Socket } from "node:net";
import { tmpdir } from "node:os";
import path from "node:path";
import { createInterface } from "node:readline";
import { urlToHttpOptions } from "node:url";

import { createError } from "./errors.ts";

const apiPrefix = "/api/v1";
const maxSocketPathBytes = 103; // on macOS; Linux allows 107
// The timeout applies to idle connections. The server closes one after two minutes, and many proxies after one.
const agentOptions = { keepAlive: true, timeout: 30_000, maxFreeSockets: 64 };

/** What a request needs to reach a server. */
export interface Address {
  options: http.RequestOptions & { agent: http.Agent };
  pathPrefix: string;
  /** Alternating names and values. */
  headers: string[];
  /** Resolves when a private server has exited. */
  exited?: Promise<void>;
}

/** A server to which a client connects. */
export interface Endpoint {
  readonly description: string;
  getAddress(): Address | Promise<Address>;
  close(): Promise<void>;
}

/** A server that runs independently of the client. */
export class RemoteEndpoint implements Endpoint {
  readonly description: string;
  readonly #address: Address;

  constructor(text: string, apiKey: string) {
    const url = URL.parse(text);
    if (!url || !["http:", "https:"].includes(url.protocol) || url.username) {
      throw createError("invalid", "url (BERTH_API_URL) must have the form http://HOST:PORT or https://HOST");
    }
    if (!/^[^\r\n]+$/.test(apiKey.trim())) throw createError("invalid", `apiKey (BERTH_API_KEY) must be the key of ${text}, on one line`);
    const { protocol, hostname, port } = urlToHttpOptions(url);
    this.description = text;
    this.#address = {
      options: { protocol, hostname, port, agent: new (protocol === "https:" ? https : http).Agent(agentOptions) },
      pathPrefix: url.pathname.replace(/(\/api\/v1)?\/*$/, apiPrefix),
      headers: ["Host", url.host, "Authorization", `Bearer ${apiKey.trim()}`],
    };
  }

  getAddress(): Address {
    return this.#address;
  }

  async close(): Promise<void> {
    this.#address.options.agent.destroy();
  }
}

interface Server {
  process: ChildProcess;
  address: Address;
}

/** Starts a `berth serve`. It purges its temporary sandboxes and exits when its stdin closes, as after a SIGKILL of the client. */
async function startServer(executable: string, args: string[], env: NodeJS.ProcessEnv | undefined): Promise<Server> {
  const name = `berth-${randomBytes(8).toString("hex")}.sock`;
  const socketPath = path.join(Buffer.byteLength(path.join(tmpdir(), name)) > maxSocketPathBytes ? "/tmp" : tmpdir(), name);
  const logPath = `${socketPath}.log`;
  const log = fs.openSync(logPath, "wx+", 0o600);
  try {
    fs.unlinkSync(logPath);
    // Neither a signal to the client's process group nor a closed stderr pipe may interrupt the server's cleanup.
    const child = spawn(executable, [...args, "--socket", socketPath], { env, detached: true, stdio: ["pipe", "pipe", log] });
    await once(child, "spawn").catch((cause: Error) => {
      throw createError("unavailable", `cannot run ${executable}: ${cause.message}; install Berth on the PATH, or set BERTH_API_URL`);
    });
    for await (const line of createInterface(child.stdout!)) {
      child.stdout!.destroy();
      (child.stdin as Socket).unref();
      child.unref();
      const headers = ["Host", "localhost", "Authorization", `Bearer ${JSON.parse(line).api_key}`];
      const exited = once(child, "exit").then(() => fs.rmSync(socketPath, { force: true })); // a killed server leaves its socket
      const options = { socketPath, agent: new http.Agent(agentOptions) };
      return { process: child, address: { options, pathPrefix: apiPrefix, headers, exited } };
    }
    const output = Buffer.alloc(4096);
    const size = fs.readSync(log, output, { position: 0 });
    throw createError("unavailable", `\`${executable} ${args.join(" ")}\` failed: ${output.toString("utf8", 0, size).trim()}`);
  } finally {
    fs.closeSync(log);
  }
}

/** A server that starts at the first request, and again if it has exited. It does not keep the event loop alive. */
export class PrivateEndpoint implements Endpoint {
  readonly description = "a private server";
  readonly #executable: string;
  readonly #args: string[];
  readonly #env: NodeJS.ProcessEnv | undefined;
  #server: Promise<Server> | undefined;

  constructor(executable: string, profile: string | undefined, env: NodeJS.ProcessEnv | undefined) {
    this.#env = env;
    this.#executable = executable;
    this.#args = profile ? ["serve", "--profile", profile] : ["serve"];
  }

  async getAddress(): Promise<Address> {
    return (await (this.#server ??= this.#startServer())).address;
  }

  #startServer(): Promise<Server> {
    const starting = startServer(this.#executable, this.#args, this.#env);
    const clearServer = (): void => {
      if (this.#server === starting) this.#server = undefined;
    };
    starting.then((server) => server.process.once("exit", clearServer), clearServer);
    return starting;
  }

  /** Stops the server, and waits until it has purged its temporary sandboxes. */
  async close(): Promise<void> {
    const starting = this.#server;
    this.#server = undefined;
    const server = await starting?.catch(() => undefined); // the request that started it has the error
    if (!server) return;
    server.address.options.agent.destroy();
    server.process.ref();
    server.process.stdin!.destroy();
    await once(server.process, "exit");
  }
}
