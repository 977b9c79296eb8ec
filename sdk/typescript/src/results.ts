import type { Json } from "./encoding.ts";
import { decodeResultFields } from "./generated/decoders.ts";
import type { ResultFields } from "./generated/models.ts";

/** A part of a command's or a job's output. A job's log has both streams as stdout. */
export interface Chunk {
  stream: "stdout" | "stderr";
  data: Buffer;
  /** data as UTF-8, with U+FFFD for invalid bytes. */
  text: string;
}

/** The outcome of a command. stdout and stderr are text, with U+FFFD for invalid bytes. */
export interface Result extends ResultFields {
  readonly rawStdout: Buffer;
  readonly rawStderr: Buffer;
}

/** Decodes a result whose output is in base64. The raw output is not enumerable, so JSON.stringify and console.log omit it. */
export function decodeResult(data: Json): Result {
  const result = decodeResultFields(data);
  const rawStdout = Buffer.from(result.stdout, "base64");
  const rawStderr = Buffer.from(result.stderr, "base64");
  result.stdout = rawStdout.toString();
  result.stderr = rawStderr.toString();
  return Object.defineProperties(result, { rawStdout: { value: rawStdout }, rawStderr: { value: rawStderr } }) as Result;
}
