import { createError } from "./errors.ts";
import type { RequestOptions } from "./generated/options.ts";
import type { Resource } from "./resource.ts";
import { type Chunk, decodeResult, type Result } from "./results.ts";
import { createTruncatedStreamError, type ServerEvent } from "./transport.ts";

/** Decodes a stdout or stderr event: a frame, or JSON with base64. The server splits no character between two of them. */
export function decodeChunk(event: ServerEvent): Chunk {
  const data = Buffer.isBuffer(event.data) ? event.data : Buffer.from(event.data.text, "base64");
  return {
    stream: event.name === "stderr" ? "stderr" : "stdout",
    data,
    get text(): string {
      return data.toString();
    },
  };
}

/** A command's output, as chunks. The command starts when the stream is first read. */
export class CommandStream implements AsyncIterable<Chunk>, Disposable {
  /** The outcome, once the command has exited. Its stdout and stderr are empty, since the chunks had them. */
  result: Result | undefined;
  readonly #controller = new AbortController();
  readonly #signal: AbortSignal;
  readonly #chunks: AsyncGenerator<Chunk, void>;

  /** @internal */
  constructor(sandbox: Resource, parameters: RequestOptions) {
    this.#signal = AbortSignal.any([this.#controller.signal, ...(parameters.signal ? [parameters.signal] : [])]);
    this.#chunks = this.#readChunks(sandbox, { ...parameters, signal: this.#signal });
  }

  async *#readChunks(sandbox: Resource, parameters: RequestOptions): AsyncGenerator<Chunk, void> {
    for await (const event of sandbox.fetchEvents("POST", "/exec", parameters)) {
      if (event.name === "exit") this.result = decodeResult(event.data);
      else yield decodeChunk(event);
    }
    if (!this.result) throw createTruncatedStreamError();
  }

  /** Yields the output until the command exits. Leaving the loop early ends the command. */
  [Symbol.asyncIterator](): AsyncGenerator<Chunk, void> {
    return this.#chunks;
  }

  /** Discards the unread output, and returns the outcome. */
  async wait(): Promise<Result> {
    while (!(await this.#chunks.next()).done);
    if (this.result) return this.result;
    this.close();
    throw this.#signal.reason;
  }

  /** Ends the command if it is running. A reader then gets ClosedError. */
  close(): void {
    if (!this.result) this.#controller.abort(createError("closed", "the stream was closed before the command exited"));
  }

  [Symbol.dispose](): void {
    this.close();
  }
}
