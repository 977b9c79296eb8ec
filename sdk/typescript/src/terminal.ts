// Interactive terminals. Each frame is a kind, a length and a payload.

import type { Socket } from "node:net";
import { addAbortSignal } from "node:stream";

import { toBuffer } from "./encoding.ts";
import { createError } from "./errors.ts";
import type { RequestOptions } from "./generated/options.ts";
import type { Resource } from "./resource.ts";
import { convertConnectionError } from "./transport.ts";

const frameHeaderSize = 5;
const dataFrame = 0;
const controlFrame = 1;
const maxFrameSize = 1 << 20;

/** A program on a pseudo-terminal. */
export class Terminal implements AsyncIterable<Buffer>, Disposable {
  /** The job that holds the terminal, if it was opened with `job: true`. */
  readonly jobId: string | undefined;
  /** The program's exit code, once all of its output has been read. */
  exitCode: number | undefined;
  readonly #socket: Socket;
  readonly #chunks: AsyncIterator<Buffer>;
  readonly #controller = new AbortController();
  readonly #signal: AbortSignal;
  #buffer = Buffer.alloc(0);

  private constructor(socket: Socket, jobId: string | undefined, signal: AbortSignal | undefined) {
    this.jobId = jobId;
    this.#signal = AbortSignal.any([this.#controller.signal, ...(signal ? [signal] : [])]);
    this.#socket = addAbortSignal(this.#signal, socket);
    this.#socket.on("error", () => {}); // the next read or write reports it
    this.#chunks = socket[Symbol.asyncIterator]();
  }

  /** @internal Connects to the terminal route of a sandbox or a job. */
  static async open<P extends RequestOptions>(owner: Resource, query: P): Promise<Terminal> {
    const { socket, headers } = await owner.upgrade("/terminal", query, "berth-terminal");
    return new Terminal(socket, headers["berth-job"] as string | undefined, query.signal);
  }

  async #fillBuffer(size: number): Promise<void> {
    while (this.#buffer.length < size) {
      const next = await this.#chunks.next().catch((error: unknown) => Promise.reject(convertConnectionError(error, this.#signal)));
      if (next.done) throw convertConnectionError("the server closed the terminal", this.#signal);
      this.#buffer = Buffer.concat([this.#buffer, next.value]);
    }
  }

  /** Returns the next output, or an empty buffer once the program has exited. */
  async read(): Promise<Buffer> {
    while (this.exitCode === undefined) {
      await this.#fillBuffer(frameHeaderSize);
      const kind = this.#buffer[0];
      const end = frameHeaderSize + this.#buffer.readUInt32BE(1);
      await this.#fillBuffer(end);
      const payload = this.#buffer.subarray(frameHeaderSize, end);
      this.#buffer = this.#buffer.subarray(end);
      if (kind === controlFrame) {
        this.close();
        const outcome = JSON.parse(payload.toString());
        if (outcome.error) throw createError(outcome.code, outcome.error);
        this.exitCode = outcome.exit_code;
      } else if (payload.length > 0) {
        return payload;
      }
    }
    return Buffer.alloc(0);
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Buffer, void> {
    for (let data = await this.read(); data.length > 0; data = await this.read()) yield data;
  }

  #writeFrame(kind: number, payload: Buffer): Promise<void> {
    const header = Buffer.alloc(frameHeaderSize);
    header.writeUInt8(kind);
    header.writeUInt32BE(payload.length, 1);
    return new Promise((resolve, reject) => {
      this.#socket.write(Buffer.concat([header, payload]), (error) => {
        if (error) reject(convertConnectionError(error, this.#signal));
        else resolve();
      });
    });
  }

  /** Sends keystrokes to the terminal. */
  async write(data: string | Uint8Array): Promise<void> {
    const payload = toBuffer(data);
    for (let start = 0; start < payload.length; start += maxFrameSize) {
      await this.#writeFrame(dataFrame, payload.subarray(start, start + maxFrameSize));
    }
  }

  /** Changes the terminal's size. */
  resize(rows: number, cols: number): Promise<void> {
    return this.#writeFrame(controlFrame, toBuffer(JSON.stringify({ rows, cols })));
  }

  /** Discards the unread output, and returns the exit code. */
  async wait(): Promise<number> {
    while (this.exitCode === undefined) await this.read();
    return this.exitCode;
  }

  /** Disconnects, which ends the program unless it is a job. */
  close(): void {
    this.#controller.abort(createError("closed", "the terminal is closed"));
  }

  [Symbol.dispose](): void {
    this.close();
  }
}
