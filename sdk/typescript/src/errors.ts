import type { Result } from "./results.ts";

/** The base of the SDK's errors. */
export class BerthError extends Error {
  /** The API's error code, such as no_sandbox. */
  readonly code: string;
  /** The HTTP status, if there was one. */
  readonly status: number | undefined;

  constructor(message: string, code = "failed", options: ErrorOptions & { status?: number | undefined } = {}) {
    super(message, options);
    this.name = new.target.name;
    this.code = code;
    this.status = options.status;
  }
}

/** A parameter is malformed, or the backend cannot apply a setting. */
export class InvalidError extends BerthError {}
/** The server rejected the API key. */
export class AuthenticationError extends BerthError {}
/** File permissions or the profile's policy forbid the request. */
export class DeniedError extends BerthError {}
/** The file, job, snapshot, image or task does not exist. */
export class NotFoundError extends BerthError {}
/** The sandbox does not exist, or its TTL has expired. */
export class NoSandboxError extends NotFoundError {}
/** The request conflicts with the current state: a name is in use, or an edit does not match exactly once. */
export class ConflictError extends BerthError {}
/** An apply, sync or merge has conflicts, and changed nothing. */
export class MergeConflictError extends ConflictError {}
/** The sandbox is paused. */
export class PausedError extends ConflictError {}
/** The request exceeds a size limit, or the disk is full. */
export class TooLargeError extends BerthError {}
/** The profile has its maximum number of sandboxes. The request can be retried. */
export class SandboxLimitError extends BerthError {}
/** A step of an image build failed. */
export class BuildError extends BerthError {}
/** The backend does not support the request. */
export class UnsupportedError extends BerthError {}
/** The server or the backend's engine is not available. */
export class UnavailableError extends BerthError {}
/** The connection ended before the response. The request may have taken effect, and was not repeated. */
export class ConnectionLostError extends BerthError {}
/** The stream or terminal was closed by the caller before it ended. */
export class ClosedError extends BerthError {}

/** A command that ran with `check: true` has a non-zero exit code. */
export class CommandError extends BerthError {
  readonly result: Result;

  constructor(result: Result) {
    const summary = result.timedOut ? "the command timed out" : `the command exited with code ${result.exitCode}`;
    const output = (result.stderr || result.stdout).trim().slice(-2000);
    super(output ? `${summary}: ${output}` : summary, "command_failed");
    this.result = result;
  }
}

const classByCode = new Map<string, typeof BerthError>([
  ["invalid", InvalidError],
  ["setting", InvalidError],
  ["unauthorized", AuthenticationError],
  ["denied", DeniedError],
  ["not_found", NotFoundError],
  ["no_sandbox", NoSandboxError],
  ["exists", ConflictError],
  ["conflict", ConflictError],
  ["drift", ConflictError],
  ["no_match", ConflictError],
  ["ambiguous", ConflictError],
  ["masked", ConflictError],
  ["merge_conflict", MergeConflictError],
  ["paused", PausedError],
  ["too_large", TooLargeError],
  ["sandbox_limit", SandboxLimitError],
  ["build_failed", BuildError],
  ["unsupported", UnsupportedError],
  ["unavailable", UnavailableError],
  ["connection_lost", ConnectionLostError],
  ["closed", ClosedError],
]);

/** Returns an error of the class that represents code. */
export function createError(code: string, message: string, options?: ConstructorParameters<typeof BerthError>[2]): BerthError {
  return new (classByCode.get(code) ?? BerthError)(message, code, options);
}
