import { type ClientRequest, type IncomingMessage, request as createRequest } from "node:http";
import type { Socket } from "node:net";
import { Readable } from "node:stream";
import { setImmediate } from "node:timers/promises";
import type { TLSSocket } from "node:tls";

import type { Json } from "./encoding.ts";
import type { Address, Endpoint } from "./endpoint.ts";
import { type BerthError, createError, UnavailableError } from "./errors.ts";

// A killed server refuses connections before its process has exited.
const exitTimeoutMs = 5000;
const newline = 0x0a;
const framesType = "application/vnd.berth.frames";
const frameHeaderSize = 5;
const outputFrameNames = new Map([
  [1, "stdout"],
  [2, "stderr"],
]);

/** The header that requests output as raw bytes, from a route that offers that. */
export const acceptFrames = ["Accept", `${framesType}, text/event-stream`];

/** The options of a local file that is transferred. With the default of 64 KiB, most time is spent waiting for the thread pool. */
export const fileStreamOptions = { highWaterMark: 1 << 20 };

/** The content of an upload. Text is sent as UTF-8, and an async iterable, such as a stream, is not held in memory. */
export type Body = string | Uint8Array | AsyncIterable<Uint8Array>;

export interface Request {
  method: string;
  /** The path after the API's prefix, with the query. */
  target: string;
  /** Alternating names and values. */
  headers?: string[];
  body?: Body;
  signal: AbortSignal | undefined;
}

/** A stream's event, with its parsed JSON, or the Buffer of an output frame. */
export interface ServerEvent {
  name: string;
  data: Json;
}

function parseError(body: string, status?: number): BerthError {
  const failure = parseOptionalJson(body);
  if (typeof failure?.code === "string") return createError(failure.code, failure.error, { status });
  return createError("failed", `the response, with status ${status}, is not from Berth's API: ${body.slice(0, 200)}`, { status });
}

function decodeFrame(kind: number, payload: Buffer): ServerEvent {
  const name = outputFrameNames.get(kind);
  if (name) return { name, data: payload };
  const { event, data } = JSON.parse(payload.toString());
  if (event === "error") throw createError(data.code, data.error);
  return { name: event, data };
}

function parseOptionalJson(text: string): Json {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** Returns the reason for an interrupted request: that of its signal, or else a lost connection. */
export function convertConnectionError(cause: unknown, signal: AbortSignal | undefined): unknown {
  if (signal?.aborted) return signal.reason;
  return createError("connection_lost", `the connection to the server was lost; the request may have taken effect: ${cause}`, { cause });
}

/** A response whose headers have arrived. */
export class Response implements Disposable {
  readonly message: IncomingMessage;
  readonly #signal: AbortSignal | undefined;

  constructor(message: IncomingMessage, signal: AbortSignal | undefined) {
    this.message = message;
    this.#signal = signal;
  }

  /** Cancels the request, unless the body has been read. */
  [Symbol.dispose](): void {
    this.message.destroy();
  }

  /** Uses events, which take half the time of the stream's async iterator. */
  read(): Promise<Buffer> {
    return new Promise((resolve, reject) => {
      const chunks: Buffer[] = [];
      this.message.on("data", (chunk: Buffer) => chunks.push(chunk));
      this.message.on("end", () => resolve(Buffer.concat(chunks)));
      this.message.on("error", (error) => reject(convertConnectionError(error, this.#signal)));
    });
  }

  /** Returns the parsed body. An empty one is an empty object. */
  async readJson(): Promise<Json> {
    const body = (await this.read()).toString();
    const data = parseOptionalJson(body || "{}");
    if (data === undefined) throw parseError(body, this.message.statusCode);
    return data;
  }

  /** Leaving the loop early cancels the request. */
  async *readChunks(): AsyncGenerator<Buffer, void> {
    try {
      yield* this.message;
    } catch (error) {
      throw convertConnectionError(error, this.#signal);
    }
  }

  /** An error event is thrown. */
  readEvents(): AsyncGenerator<ServerEvent, void> {
    return this.message.headers["content-type"] === framesType ? this.#readFramedEvents() : this.#readServerSentEvents();
  }

  /** Reads a header and a payload in turn. Each byte is copied once. */
  async *#readFramedEvents(): AsyncGenerator<ServerEvent, void> {
    let kind: number | undefined;
    let buffer = Buffer.allocUnsafe(frameHeaderSize);
    let filledSize = 0;
    for await (const chunk of this.readChunks()) {
      for (let offset = 0; offset < chunk.length; ) {
        const copiedSize = chunk.copy(buffer, filledSize, offset);
        offset += copiedSize;
        filledSize += copiedSize;
        if (filledSize < buffer.length) break;
        filledSize = 0;
        if (kind !== undefined) {
          this.#signal?.throwIfAborted();
          yield decodeFrame(kind, buffer);
          kind = undefined;
          buffer = Buffer.allocUnsafe(frameHeaderSize);
        } else if (buffer.readUInt32BE(1) > 0) {
          kind = buffer[0];
          buffer = Buffer.allocUnsafe(buffer.readUInt32BE(1));
        }
      }
    }
  }

  /** The server sends an event's data as one line, after its name. Each byte is searched once. */
  async *#readServerSentEvents(): AsyncGenerator<ServerEvent, void> {
    let name = "";
    let lineParts: Buffer[] = [];
    for await (const chunk of this.readChunks()) {
      let start = 0;
      for (let end = chunk.indexOf(newline); end >= 0; end = chunk.indexOf(newline, start)) {
        const line = Buffer.concat([...lineParts, chunk.subarray(start, end)]).toString();
        lineParts = [];
        start = end + 1;
        if (line.startsWith("event: ")) name = line.slice("event: ".length);
        if (!line.startsWith("data: ")) continue;
        const data = line.slice("data: ".length);
        this.#signal?.throwIfAborted();
        if (name === "error") throw parseError(data);
        yield { name, data: JSON.parse(data) };
      }
      lineParts.push(chunk.subarray(start));
    }
  }
}

/** Returns the error of a stream that lacks its final event. */
export function createTruncatedStreamError(): BerthError {
  return createError("connection_lost", "the stream ended before its final event");
}

function isConnectFailure(error: NodeJS.ErrnoException, request: ClientRequest): boolean {
  const isCertificateRejected = Boolean((request.socket as TLSSocket | null)?.authorizationError);
  return error instanceof AggregateError || error.syscall === "connect" || error.syscall === "getaddrinfo" || isCertificateRejected;
}

function isInMemory(body: Body): body is string | Uint8Array {
  return typeof body === "string" || body instanceof Uint8Array;
}

/** Reports whether exited resolves within exitTimeoutMs. The timer keeps the event loop alive, which a private server does not. */
function waitForExit(exited: Promise<void>): Promise<boolean> {
  const { promise, resolve } = Promise.withResolvers<boolean>();
  const timer = setTimeout(resolve, exitTimeoutMs, false);
  return Promise.race([promise, exited.then(() => true)]).finally(() => clearTimeout(timer));
}

/** HTTP/1.1 on pooled connections to one server. A request is sent once, and never repeated. */
export class Transport {
  readonly endpoint: Endpoint;

  constructor(endpoint: Endpoint) {
    this.endpoint = endpoint;
  }

  /** Returns a successful response. The socket of one with status 101 is the caller's to close. */
  async send(request: Request): Promise<Response> {
    // The server may have closed a pooled connection while the event loop was blocked. The loop polls between two immediates.
    await setImmediate();
    await setImmediate();
    const response = new Response(await this.#exchangeWithRestart(request), request.signal);
    const status = response.message.statusCode!;
    if (status >= 300) throw parseError((await response.read()).toString(), status);
    return response;
  }

  /** A request that could not connect to a killed private server was never sent, so it goes to the next one. */
  async #exchangeWithRestart(request: Request): Promise<IncomingMessage> {
    const address = await this.endpoint.getAddress();
    try {
      return await this.#exchange(address, request);
    } catch (error) {
      const canResend = error instanceof UnavailableError && isInMemory(request.body ?? "");
      if (!canResend || !address.exited || !(await waitForExit(address.exited))) throw error;
      return this.#exchange(await this.endpoint.getAddress(), request);
    }
  }

  async #exchange(address: Address, { method, target, headers = [], body = "", signal }: Request): Promise<IncomingMessage> {
    signal?.throwIfAborted();
    const isBuffered = isInMemory(body);
    const framing = isBuffered ? ["Content-Length", String(Buffer.byteLength(body))] : ["Transfer-Encoding", "chunked"];
    const request = createRequest({
      ...address.options,
      method,
      path: address.pathPrefix + target,
      headers: [...address.headers, ...framing, ...headers],
      signal,
    });
    return new Promise((resolve, reject) => {
      request.on("response", resolve);
      request.on("upgrade", (message: IncomingMessage, socket: Socket, received: Buffer) => {
        socket.setTimeout(0);
        socket.unshift(received);
        resolve(message);
      });
      request.on("error", (cause) => {
        if (!isConnectFailure(cause, request)) return reject(convertConnectionError(cause, signal));
        reject(createError("unavailable", `cannot connect to ${this.endpoint.description}: ${cause}`, { cause }));
      });
      if (isBuffered) {
        request.end(body);
        return;
      }
      const source = Readable.from(body);
      source.on("error", (error) => {
        reject(error);
        request.destroy();
      });
      request.on("close", () => source.destroy());
      request.on("response", (message) => {
        message.once("close", () => {
          if (!request.writableFinished) request.destroy(); // the server has rejected the upload before its end
        });
      });
      source.pipe(request);
    });
  }
}
