import { createError } from "./errors.ts";
import type { RequestOptions } from "./generated/options.ts";
import type { Resource } from "./resource.ts";
import { createTruncatedStreamError, type ServerEvent } from "./transport.ts";

/** An open stream of events, which misses none after it has been opened. */
export class Subscription<T> implements AsyncIterable<T>, Disposable {
  readonly #controller = new AbortController();
  readonly #events: AsyncGenerator<ServerEvent, void>;
  readonly #decode: (event: ServerEvent) => T;

  private constructor(owner: Resource, path: string, query: RequestOptions, decode: (event: ServerEvent) => T) {
    const signal = AbortSignal.any([this.#controller.signal, ...(query.signal ? [query.signal] : [])]);
    this.#events = owner.fetchEvents("GET", path, { ...query, signal });
    this.#decode = decode;
  }

  /** @internal Opens a stream whose first event says that the subscription is active. */
  static async open<T, P extends RequestOptions>(owner: Resource, path: string, query: P, decode: (event: ServerEvent) => T) {
    const subscription = new Subscription(owner, path, query, decode);
    if ((await subscription.#events.next()).done) throw createTruncatedStreamError();
    return subscription;
  }

  /** Leaving the loop early ends the stream. */
  async *[Symbol.asyncIterator](): AsyncGenerator<T, void> {
    for await (const event of this.#events) {
      if (event.name !== "exit") yield this.#decode(event);
    }
  }

  /** Ends the stream. A reader then gets ClosedError. */
  close(): void {
    this.#controller.abort(createError("closed", "the subscription is closed"));
  }

  [Symbol.dispose](): void {
    this.close();
  }
}
