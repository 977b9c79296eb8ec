import { PrivateEndpoint, RemoteEndpoint } from "./endpoint.ts";
import { createError } from "./errors.ts";
import { decodeSandboxList } from "./generated/decoders.ts";
import type { SandboxInfo } from "./generated/models.ts";
import type { RequestOptions } from "./generated/options.ts";
import { Board, ClientRoutes } from "./generated/routes.ts";
import { Images } from "./images.ts";
import { Transport } from "./transport.ts";

export interface ClientOptions {
  /** The server's address. It defaults to BERTH_API_URL. With neither, the first request starts a private server. */
  url?: string | undefined;
  /** The key of url. It defaults to BERTH_API_KEY. */
  apiKey?: string | undefined;
  /** The profile of a private server. */
  profile?: string | undefined;
  /** The `berth` program of a private server. */
  executable?: string | undefined;
  /** The whole environment of a private server. It defaults to that of this process when the server starts. */
  env?: NodeJS.ProcessEnv | undefined;
}

export interface ListOptions extends RequestOptions {
  /** Only sandboxes that have all of these. */
  labels?: Record<string, string> | undefined;
  /** Only sandboxes in one of these. The state "removed" selects kept files. */
  states?: readonly string[] | undefined;
  /** How many sandboxes each request fetches. */
  pageSize?: number | undefined;
}

let defaultClient: Client | undefined;

/** A client of one server. */
export class Client extends ClientRoutes implements AsyncDisposable {
  readonly images: Images;

  constructor({ url, apiKey, profile, executable = "berth", env }: ClientOptions = {}) {
    url ||= process.env.BERTH_API_URL;
    apiKey ||= process.env.BERTH_API_KEY ?? "";
    if (url && profile) throw createError("invalid", "profile applies only to a private server, and url (BERTH_API_URL) is set");
    super({ transport: new Transport(url ? new RemoteEndpoint(url, apiKey) : new PrivateEndpoint(executable, profile, env)), path: "" });
    this.images = new Images(this.scope);
  }

  /** Returns the process's shared client, which sandboxes use if they are given none. */
  static getDefault(): Client {
    return (defaultClient ??= new Client());
  }

  /** Closes the connections, and stops a private server, which purges its temporary sandboxes. The end of the process does the same. */
  close(): Promise<void> {
    return this.scope.transport.endpoint.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  [Symbol.for("nodejs.util.inspect.custom")](): string {
    return `Client <${this.scope.transport.endpoint.description}>`;
  }

  /** Returns a task board, without a request. */
  getBoard(name = "default"): Board {
    return new Board({ ...this.scope, path: `/boards/${encodeURIComponent(name)}` });
  }

  /** Yields the profile's sandboxes, by task. */
  async *listSandboxes({ labels = {}, states, pageSize = 200, signal }: ListOptions = {}): AsyncGenerator<SandboxInfo, void> {
    const label = Object.entries(labels).map(([key, value]) => `${key}=${value}`);
    let cursor: string | undefined;
    do {
      const page = decodeSandboxList(await this.fetchJson("GET", "/sandboxes", { label, state: states, limit: pageSize, cursor, signal }));
      yield* page.sandboxes;
      cursor = page.nextCursor;
    } while (cursor);
  }
}
