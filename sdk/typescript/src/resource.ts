import { randomBytes } from "node:crypto";
import type { IncomingMessage } from "node:http";
import fs from "node:fs/promises";
import path from "node:path";
import { pipeline } from "node:stream/promises";

import { encodeQuery, type Json, toApiParameters } from "./encoding.ts";
import { createError } from "./errors.ts";
import type { RequestOptions } from "./generated/options.ts";
import { acceptFrames, type Body, fileStreamOptions, type Response, type ServerEvent, type Transport } from "./transport.ts";

/** The transport, path prefix and query that a resource's routes share. */
export interface Scope {
  transport: Transport;
  path: string;
  /** Completes a sandbox's address. */
  query?: Json;
}

/** The base class of every object that has routes. Its methods take parameters in camel case. */
export class Resource {
  readonly #scope: Scope;

  constructor(scope: Scope) {
    this.#scope = scope;
  }

  /** @internal */
  get scope(): Scope {
    return this.#scope;
  }

  #buildTarget(routePath: string, query: Json): string {
    return this.#scope.path + routePath + encodeQuery({ ...this.#scope.query, ...query });
  }

  /** @internal The parameters of a POST or PATCH are a JSON body, apart from queryNames. Those of other methods are the query. */
  send<P extends RequestOptions>(
    method: string,
    routePath: string,
    parameters: P,
    queryNames: string[] = [],
    extraHeaders: string[] = [],
  ): Promise<Response> {
    const { signal } = parameters;
    const fields = toApiParameters(parameters);
    if (method !== "POST" && method !== "PATCH") {
      return this.#scope.transport.send({ method, target: this.#buildTarget(routePath, fields), headers: extraHeaders, signal });
    }
    const query: Json = {};
    for (const name of queryNames) {
      query[name] = fields[name];
      delete fields[name];
    }
    const target = this.#buildTarget(routePath, query);
    const headers = ["Content-Type", "application/json", ...extraHeaders];
    return this.#scope.transport.send({ method, target, headers, body: JSON.stringify(fields), signal });
  }

  /** @internal */
  sendBody<P extends RequestOptions>(method: string, routePath: string, query: P, body: Body): Promise<Response> {
    const target = this.#buildTarget(routePath, toApiParameters(query));
    const headers = ["Content-Type", "application/octet-stream"];
    return this.#scope.transport.send({ method, target, headers, body, signal: query.signal });
  }

  /** @internal Returns a response with status 101, whose socket the caller then owns. */
  async upgrade<P extends RequestOptions>(routePath: string, query: P, protocol: string): Promise<IncomingMessage> {
    const target = this.#buildTarget(routePath, toApiParameters(query));
    const headers = ["Connection", "Upgrade", "Upgrade", protocol];
    const { message } = await this.#scope.transport.send({ method: "GET", target, headers, signal: query.signal });
    if (message.statusCode === 101) return message;
    message.destroy();
    throw createError("failed", `expected status 101, got ${message.statusCode}; a proxy must forward the Upgrade header`);
  }

  /** @internal */
  async fetchBytes<P extends RequestOptions>(method: string, routePath: string, parameters: P, queryNames?: string[]): Promise<Buffer> {
    return (await this.send(method, routePath, parameters, queryNames)).read();
  }

  /** @internal */
  async fetchJson<P extends RequestOptions>(method: string, routePath: string, parameters: P, queryNames?: string[]): Promise<Json> {
    return (await this.send(method, routePath, parameters, queryNames)).readJson();
  }

  /** @internal */
  async *fetchEvents<P extends RequestOptions>(method: string, routePath: string, parameters: P): AsyncGenerator<ServerEvent, void> {
    yield* (await this.send(method, routePath, parameters, [], acceptFrames)).readEvents();
  }

  /** @internal */
  async uploadBody<P extends RequestOptions>(method: string, routePath: string, query: P, body: Body): Promise<Json> {
    return (await this.sendBody(method, routePath, query, body)).readJson();
  }

  /** @internal Replaces destination only when the download is complete. mode is subject to the umask. */
  async downloadFile<P extends RequestOptions>(routePath: string, query: P, destination: string, mode = 0o666): Promise<void> {
    await fs.mkdir(path.dirname(destination), { recursive: true });
    const temporaryPath = path.join(path.dirname(destination), `.berth-${randomBytes(8).toString("hex")}`);
    try {
      await using output = await fs.open(temporaryPath, "wx", mode);
      using response = await this.send("GET", routePath, query);
      await pipeline(response.readChunks(), output.createWriteStream(fileStreamOptions));
      await fs.rename(temporaryPath, destination);
    } finally {
      await fs.rm(temporaryPath, { force: true });
    }
  }
}
