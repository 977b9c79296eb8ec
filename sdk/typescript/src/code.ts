import type { Json } from "./encoding.ts";
import { decodeCodeDisplay, decodeCodeResultFields } from "./generated/decoders.ts";
import type { CodeDisplay, CodeResultFields } from "./generated/models.ts";
import { createTruncatedStreamError, type ServerEvent } from "./transport.ts";

/** The outcome of running code. An exception of the code is in `error`, and is not thrown. */
export interface CodeResult extends CodeResultFields {
  /** The value of the last expression as text, or "" if there is none. */
  text: string;
}

/** Callbacks that get the output of code as it is produced. */
export interface CodeCallbacks {
  onStdout?: ((text: string) => void) | undefined;
  onStderr?: ((text: string) => void) | undefined;
  onResult?: ((display: CodeDisplay) => void) | undefined;
}

export function decodeCodeResult(data: Json): CodeResult {
  const result = decodeCodeResultFields(data);
  return { ...result, text: result.results.find((display) => display.isMainResult)?.text ?? "" };
}

/** Passes each event to its callback, and returns a result that has them all. */
export async function collectCodeEvents(events: AsyncIterable<ServerEvent>, callbacks: CodeCallbacks): Promise<CodeResult> {
  const collected = { stdout: "", stderr: "", results: [] as Json[] };
  for await (const { name, data } of events) {
    switch (name) {
      case "exit":
        return decodeCodeResult({ ...data, ...collected });
      case "result":
        collected.results.push(data);
        callbacks.onResult?.(decodeCodeDisplay(data));
        break;
      case "stdout":
        collected.stdout += data.text;
        callbacks.onStdout?.(data.text);
        break;
      case "stderr":
        collected.stderr += data.text;
        callbacks.onStderr?.(data.text);
    }
  }
  throw createTruncatedStreamError();
}
