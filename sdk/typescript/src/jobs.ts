import { Subscription } from "./events.ts";
import { decodeJobInfo, decodeJobList } from "./generated/decoders.ts";
import type { JobInfo } from "./generated/models.ts";
import type { JobOptions, RequestOptions } from "./generated/options.ts";
import { JobRoutes } from "./generated/routes.ts";
import { Resource, type Scope } from "./resource.ts";
import type { Chunk } from "./results.ts";
import { decodeChunk } from "./stream.ts";
import { Terminal } from "./terminal.ts";
import { createTruncatedStreamError } from "./transport.ts";

/** A job, which continues after its client exits. */
export class Job extends JobRoutes {
  readonly id: string;
  /** Its state when this object was created. `inspect` gets the current one. */
  readonly info: JobInfo;

  /** @internal */
  constructor(sandboxScope: Scope, info: JobInfo) {
    super({ ...sandboxScope, path: `${sandboxScope.path}/jobs/${encodeURIComponent(info.id)}` });
    this.id = info.id;
    this.info = info;
  }

  /** Yields the log from a byte offset until the job ends. A negative offset counts from the end. */
  async *follow(options: RequestOptions & { offset?: number } = {}): AsyncGenerator<Chunk, void> {
    const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
    for await (const event of this.fetchEvents("GET", "/follow", { ...options, encoding: "base64" })) {
      if (event.name === "exit") return;
      const data = Buffer.from(event.data.text, "base64");
      yield { stream: "stdout", data, text: decoder.decode(data, { stream: true }) };
    }
    throw createTruncatedStreamError();
  }

  /** Subscribes to what the job writes from this moment until it ends. */
  streamOutput(options: RequestOptions = {}): Promise<Subscription<Chunk>> {
    return Subscription.open(this, "/output", { ...options, encoding: "base64" }, decodeChunk);
  }

  /** Writes to the job's stdin. */
  async write(data: string | Uint8Array, options: RequestOptions = {}): Promise<void> {
    await this.uploadBody("POST", "/input", options, data);
  }

  /** Closes the job's stdin. */
  async closeInput(options: RequestOptions = {}): Promise<void> {
    await this.uploadBody("POST", "/input", { ...options, close: true }, "");
  }

  /** Attaches to the terminal of a job that `openTerminal({ job: true })` started. */
  attach(options: RequestOptions & { rows?: number; cols?: number } = {}): Promise<Terminal> {
    return Terminal.open(this, options);
  }
}

/** A sandbox's background jobs. */
export class Jobs extends Resource {
  /** Starts shell text with the shell's directory, variables and functions, or a program and its arguments without a shell. */
  async start(command: string | readonly string[], options: JobOptions = {}): Promise<Job> {
    const parameters = { ...options, [typeof command === "string" ? "command" : "args"]: command };
    return new Job(this.scope, decodeJobInfo(await this.fetchJson("POST", "/jobs", parameters)));
  }

  /** Returns an existing job. */
  async get(jobId: string, options: RequestOptions = {}): Promise<Job> {
    return new Job(this.scope, decodeJobInfo(await this.fetchJson("GET", `/jobs/${encodeURIComponent(jobId)}`, options)));
  }

  /** Lists the jobs, the oldest first. */
  async list(options: RequestOptions = {}): Promise<Job[]> {
    return decodeJobList(await this.fetchJson("GET", "/jobs", options)).jobs.map((info) => new Job(this.scope, info));
  }
}
