import { createError } from "./errors.ts";

/** Parsed JSON, which the generated decoders turn into models. */
export type Json = any;

const camelCaseNames = new Map<string, string>();
// `new` is a reserved word, and `signal` names a request's AbortSignal.
const apiNames = new Map([
  ["replacement", "new"],
  ["signalName", "signal"],
]);

function toSnakeCase(name: string): string {
  return name.replaceAll(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
}

function toCamelCase(name: string): string {
  return name.replaceAll(/_([a-z])/g, (_, letter: string) => letter.toUpperCase());
}

/** Renames only the top-level keys, since those of a nested map are the user's. */
export function toCamelCaseKeys(data: Json): Json {
  const renamed: Json = {};
  for (const name in data) renamed[camelCaseNames.getOrInsertComputed(name, toCamelCase)] = data[name];
  return renamed;
}

/** Rejects what JSON.stringify would change silently. A dropped label would widen a bulk removal, and NaN would mean no TTL. */
function validateParameter(name: string, value: Json): void {
  if (typeof value === "number" && !Number.isFinite(value)) throw createError("invalid", `${name} must be finite, and is ${value}`);
  if (name !== "labels") return;
  for (const key in value) {
    if (typeof value[key] !== "string") throw createError("invalid", `the label ${key} must be a string, and is ${value[key]}`);
  }
}

/** Returns parameters under the API's names, without `signal` and those that are undefined. */
export function toApiParameters(parameters: object): Json {
  const renamed: Json = {};
  for (const [name, value] of Object.entries(parameters)) {
    if (value === undefined || name === "signal") continue;
    validateParameter(name, value);
    renamed[apiNames.getOrInsertComputed(name, toSnakeCase)] = value;
  }
  return renamed;
}

/** Returns the query with its question mark, or "". An array repeats its name, and an object becomes JSON. */
export function encodeQuery(parameters: Json): string {
  const pairs: [string, string][] = [];
  for (const name in parameters) {
    for (const value of [parameters[name] ?? []].flat()) {
      pairs.push([name, typeof value === "object" ? JSON.stringify(value) : String(value)]);
    }
  }
  return pairs.length > 0 ? `?${new URLSearchParams(pairs)}` : "";
}

/** Returns data as a Buffer. Text becomes UTF-8. */
export function toBuffer(data: string | Uint8Array): Buffer {
  return typeof data === "string" ? Buffer.from(data) : Buffer.from(data.buffer, data.byteOffset, data.byteLength);
}
