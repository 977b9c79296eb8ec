// The kernel of a Node code context. See package code for the protocol. It needs Node 12 and no package.
"use strict";

const fs = require("fs");
const Module = require("module");
const net = require("net");
const path = require("path");
const process = require("process");
const { setImmediate } = require("timers");
const util = require("util");
const vm = require("vm");
const { translateCell } = require("./translate.cjs");
// The user's code may declare any of these names.
const { Buffer, Date, Error, JSON, Object, Promise, Symbol } = globalThis;

/** @typedef {Record<string, string | null | undefined>} Variables */
/** @typedef {{code?: string, execution_count: number, env?: Variables, env_changes?: Variables, interrupt?: boolean}} Request */

const REQUEST_DESCRIPTOR = 3;
const REPLY_DESCRIPTOR = 4;
const MAX_TEXT_LENGTH = 2 << 20;
const MAX_ERROR_LENGTH = 256 << 10;
// A cell that awaits only settled promises lets the event loop run after this many milliseconds.
const MAX_MICROTASK_MS = 20;
const IS_TYPESCRIPT = process.argv[2] === "typescript";
/** The field of a display for each media type. @type {Record<string, string>} */
const DISPLAY_FIELDS = {
  "text/plain": "text",
  "text/html": "html",
  "text/markdown": "markdown",
  "text/latex": "latex",
  "image/svg+xml": "svg",
  "image/png": "png",
  "image/jpeg": "jpeg",
  "application/json": "json",
};

/** @param {string} text @param {number} maxLength */
function truncateMiddle(text, maxLength) {
  return text.length <= maxLength ? text : `${text.slice(0, maxLength / 2)}\n...\n${text.slice(-maxLength / 2)}`;
}

/** @param {number} descriptor @param {Uint8Array} data */
function writeAll(descriptor, data) {
  for (let offset = 0; offset < data.length; ) {
    try {
      offset += fs.writeSync(descriptor, data, offset);
    } catch (/** @type {any} */ error) {
      if (error.code !== "EAGAIN") throw error; // a subprocess can make the pipe non-blocking
    }
  }
}

/** The first newline ends a reply that an interrupt has cut short. @param {object} reply */
function sendReply(reply) {
  writeAll(REPLY_DESCRIPTOR, Buffer.from(`\n${JSON.stringify(reply)}\n`));
}

/** Makes stream write at once and keep no state, since an interrupt within Node's own write method blocks every later one.
 * @param {any} stream */
function makeSynchronous(stream) {
  stream._handle.setBlocking(true);
  stream.write = (/** @type {string | Uint8Array} */ data, /** @type {any} */ option, callback = option) => {
    const encoding = /** @type {BufferEncoding} */ (typeof option === "string" ? option : "utf8");
    writeAll(stream.fd, typeof data === "string" ? Buffer.from(data, encoding) : data);
    if (typeof callback === "function") process.nextTick(callback);
    return true;
  };
}

/** Sends value, with the formats of its Jupyter.display method if it has one. @param {any} value @param {boolean} isMainResult */
function sendDisplay(value, isMainResult) {
  /** @type {Record<string, any>} */
  const display = { is_main_result: isMainResult, extra: {} };
  const getBundle = value !== null && value !== undefined && value[Symbol.for("Jupyter.display")];
  for (const [mediaType, data] of Object.entries(typeof getBundle === "function" ? getBundle.call(value) : {})) {
    let text = data;
    if (util.types.isUint8Array(data)) text = Buffer.from(data).toString("base64");
    else if (typeof data !== "string") text = JSON.stringify(data);
    (DISPLAY_FIELDS[mediaType] ? display : display.extra)[DISPLAY_FIELDS[mediaType] || mediaType] = text;
  }
  // A string is not split into lines, which would also hide a secret in it from the guest's masking.
  const options = typeof value === "string" ? { breakLength: Infinity, maxStringLength: Infinity } : { depth: 4 };
  display.text = truncateMiddle(display.text || util.inspect(value, options), MAX_TEXT_LENGTH);
  sendReply({ display });
}

/** Describes a thrown value, without the frames of the kernel. @param {any} error */
function formatError(error) {
  const isError = util.types.isNativeError(error) || error instanceof Error;
  const value = isError ? String(error.message) : util.inspect(error);
  let text = `Uncaught ${value}`;
  if (isError) text = error instanceof SyntaxError ? String(error.stack) : util.inspect(error);
  const lines = text.split("\n");
  const isKernelFrame = (/** @type {string} */ line) => /^\s+at .*(\[stdin\]|\[kernel\]|node:|\(vm\.js|internal\/|\.next \()/.test(line);
  // The last frame is followed by the brace that opens the error's properties.
  const formatLine = (/** @type {string} */ line) => (isKernelFrame(line) ? "{" : line);
  const traceback = `${lines.filter((line) => !isKernelFrame(line) || line.endsWith(" {")).map(formatLine).join("\n")}\n`;
  return {
    name: isError ? String(error.name) : "Error",
    value: truncateMiddle(value, MAX_ERROR_LENGTH),
    traceback: truncateMiddle(traceback, MAX_ERROR_LENGTH),
  };
}

/** Returns the code of a request as JavaScript. @param {string} code */
function stripTypes(code) {
  if (!IS_TYPESCRIPT) return code;
  return callWithoutWarnings(() => Module.stripTypeScriptTypes(code));
}

/** @template T @param {() => T} action */
function callWithoutWarnings(action) {
  const emitWarning = process.emitWarning;
  process.emitWarning = () => {};
  try {
    return action();
  } finally {
    process.emitWarning = emitWarning;
  }
}

/** Makes name a writable global variable, in place of any accessor such as Node's own `crypto`. @param {string} name */
function declareGlobal(name) {
  const descriptor = Object.getOwnPropertyDescriptor(globalThis, name);
  if (!descriptor || (descriptor.configurable && !descriptor.writable)) {
    const value = Reflect.get(globalThis, name);
    Object.defineProperty(globalThis, name, { value, writable: true, configurable: true, enumerable: true });
  }
}

/** Returns require and import for a module in the working directory. @returns {{require: NodeJS.Require, load: Function}} */
function createLoaders() {
  const filename = path.join(process.cwd(), "[kernel].js");
  /** @type {any} */
  const loader = new Module(filename);
  loader.filename = filename;
  // Node 12 and 14 reject a second argument of import() as a syntax error.
  const call = parseInt(process.versions.node, 10) >= 17 ? "import(specifier, options)" : "import(specifier)";
  loader._compile(`module.exports = (specifier, options) => ${call};`, filename);
  return { require: Module.createRequire(filename), load: loader.exports };
}

let loadersCwd = "";

/** Points the global require and import at the working directory, and returns that. It is empty if it has been deleted. */
function updateLoaders() {
  try {
    if (process.cwd() !== loadersCwd) {
      const loaders = createLoaders();
      loadersCwd = process.cwd();
      Object.assign(globalThis, { require: loaders.require, __load: loaders.load, __dirname: loadersCwd });
    }
    return loadersCwd;
  } catch {
    return "";
  }
}

/** The functions that a rewritten cell calls. */
const runtime = {
  /** @type {() => any} */
  action: () => {},
  pass: (/** @type {unknown} */ value) => value,
  /** @param {Record<string, any>} namespace @param {string} name @param {string} specifier */
  getExport(namespace, name, specifier) {
    if (name in namespace) return namespace[name];
    if (name in Object(namespace.default)) return namespace.default[name];
    throw new SyntaxError(`The requested module '${specifier}' does not provide an export named '${name}'`);
  },
  /** Yields a promise for each step of a `for await` loop. @param {any} iterable */
  *listSteps(iterable) {
    const iterator = (async function* () {
      yield* iterable;
    })();
    try {
      for (;;) yield iterator.next();
    } finally {
      iterator.return(undefined).catch(() => {});
    }
  },
};
const actionScript = new vm.Script("__berth.action()", { filename: "[kernel]" });

/** Calls action, which SIGINT ends with an error. @template T @param {() => T} action @returns {T} */
function callInterruptibly(action) {
  runtime.action = action;
  return actionScript.runInThisContext({ breakOnSigint: true, displayErrors: false });
}

/** Rejects the promise that the running cell awaits. @type {(error: Error) => void} */
let rejectAwait = () => {};
let isInterrupted = false;

/** Awaits value, or throws when the cell is interrupted. @param {unknown} value @returns {Promise<unknown>} */
function awaitInterruptibly(value) {
  return new Promise((resolve, reject) => {
    rejectAwait = reject;
    if (isInterrupted) reject(createInterruptError());
    Promise.resolve(value).then(resolve, reject);
  });
}

function createInterruptError() {
  return Object.assign(new Error("Script execution was interrupted by `SIGINT`"), { code: "ERR_SCRIPT_EXECUTION_INTERRUPTED" });
}

/** Runs generator to its end, and awaits each value that it yields. @param {Generator} generator */
async function driveGenerator(generator) {
  let step = callInterruptibly(() => generator.next());
  for (let pauseTime = Date.now() + MAX_MICROTASK_MS; !step.done; ) {
    const resume = await awaitInterruptibly(step.value).then(
      (value) => () => generator.next(value),
      (error) => () => generator.throw(error),
    );
    if (Date.now() >= pauseTime) {
      await new Promise((resolve) => setImmediate(resolve));
      pauseTime = Date.now() + MAX_MICROTASK_MS;
    }
    if (isInterrupted) {
      callInterruptibly(() => generator.return(undefined)); // this runs its finally clauses, and no catch clause
      throw createInterruptError();
    }
    step = callInterruptibly(resume);
  }
  return { value: step.value };
}

/** @param {string} code @param {string} filename */
async function runCell(code, filename) {
  const { names, functionScript, bodyScript } = translateCell(stripTypes(code));
  const createGenerator = vm.runInThisContext(bodyScript, { filename, displayErrors: false });
  names.forEach(declareGlobal);
  if (functionScript) vm.runInThisContext(functionScript, { filename, displayErrors: false });
  const result = await driveGenerator(createGenerator.call(globalThis));
  const value = util.types.isPromise(result.value) ? await awaitInterruptibly(result.value) : result.value;
  if (value !== undefined) callInterruptibly(() => sendDisplay(value, true));
}

/** @param {Variables} values */
function updateEnvironment(values) {
  for (const [name, value] of Object.entries(values)) {
    if (typeof value === "string") process.env[name] = value;
    else delete process.env[name];
  }
}

/** @param {Request} request */
async function handleRequest({ code = "", execution_count: executionCount, env = {}, env_changes: envChanges = {}, interrupt = false }) {
  isInterrupted = interrupt;
  if (interrupt) return rejectAwait(createInterruptError());
  updateEnvironment(envChanges);
  const previousEnv = Object.fromEntries(Object.keys(env).map((name) => [name, process.env[name]]));
  updateEnvironment(env);
  const error = await runCell(code, `<cell ${executionCount}>`).then(() => null, formatError);
  await new Promise((resolve) => setImmediate(resolve)); // the cell's pending microtasks and rejections belong to this call
  updateEnvironment(previousEnv);
  sendReply({ error, cwd: updateLoaders() });
}

function serveRequests() {
  if (IS_TYPESCRIPT && !Module.stripTypeScriptTypes) {
    fs.writeSync(2, `TypeScript needs Node 22.13 or later, and this is ${process.version}\n`);
    process.exit(1);
  }
  process.execArgv = [];
  process.argv.length = 1;
  // While the watchdog runs, a SIGINT outside callInterruptibly does not end the process.
  callWithoutWarnings(() => /** @type {any} */ (process).binding("contextify").startSigintWatchdog());
  [process.stdout, process.stderr].forEach(makeSynchronous);
  Object.assign(console, { _ignoreErrors: false }); // or each console.log would add a listener and queue a callback
  const reportError = (/** @type {unknown} */ error) => void process.stderr.write(`Uncaught ${formatError(error).traceback}`);
  process.on("uncaughtException", reportError);
  process.on("unhandledRejection", reportError);
  Object.defineProperty(globalThis, "__berth", { value: runtime });
  Object.assign(globalThis, { display: (/** @type {unknown[]} */ ...values) => values.forEach((value) => sendDisplay(value, false)) });
  updateLoaders();

  const requests = new net.Socket({ fd: REQUEST_DESCRIPTOR, writable: false });
  let partialLine = "";
  requests.setEncoding("utf8");
  requests.on("data", (/** @type {string} */ chunk) => {
    const lines = chunk.split("\n");
    lines[0] = partialLine + lines[0];
    partialLine = lines.pop() || "";
    for (const line of lines) handleRequest(JSON.parse(line));
  });
  requests.on("end", () => process.exit());
  sendReply({});
}

serveRequests();
