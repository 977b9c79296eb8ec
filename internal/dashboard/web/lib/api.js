// The client of the HTTP API. An operation is named by its method and path, as in openapi.json.
import { locationStore } from "./router.js";
import { getToken, markRejected } from "./session.js";
import { Store } from "./store.js";

export class ApiError extends Error {
  /**
   * @param {number} status The HTTP status, or 0 if there was no response.
   * @param {Partial<Schema<"Error">>} body
   */
  constructor(status, body) {
    super(body.error ?? `The server responded with status ${status}.`);
    this.status = status;
    this.code = body.code ?? "failed";
  }
}

/** Counts the requests that may have changed something. The event stream refreshes its subscriptions after each. */
export const mutationCountStore = new Store(0);

/**
 * Returns the URL of an operation. Each of params that is not in the path goes in the query, unless it is empty.
 * @template {keyof Operations} Key
 * @param {Key} operation
 * @param {Operations[Key]["params"]} params
 */
export function buildURL(operation, params) {
  /** @type {Record<string, unknown>} */
  const values = { profile: locationStore.value.params.profile, ...params };
  const path = operation.slice(operation.indexOf(" ") + 1).replace(/\{(\w+)\}/g, (_, name) => {
    if (name === "task") return "-"; // it stays in the query, since a browser rewrites a segment such as ".."
    const value = String(values[name]);
    delete values[name];
    return encodeURIComponent(value);
  });
  const entries = Object.entries(values).filter(([, value]) => (value ?? "") !== "");
  const pairs = entries.flatMap(([name, value]) => [value].flat().map((item) => [name, String(item)]));
  return `/api/v1${path}?${new URLSearchParams(pairs)}`;
}

/**
 * Sends a request with the session's token. It throws an ApiError unless the response is a success.
 * A GET never starts a sandbox or counts as a use of one.
 * @param {string} url
 * @param {RequestInit} [init]
 */
export async function sendRequest(url, init = {}) {
  const headers = { Authorization: `Bearer ${getToken()}`, "Berth-Passive": "1" };
  const response = await fetch(url, { ...init, headers }).catch((error) => {
    throw init.signal?.aborted ? error : new ApiError(0, { code: "no_response", error: "The dashboard's server did not respond." });
  });
  if (response.ok) return response;
  if (response.status === 401 && url.startsWith("/api/")) markRejected();
  throw new ApiError(response.status, await response.json().catch(() => ({})));
}

/**
 * @template {keyof Operations} Key
 * @param {Key} operation
 * @param {Operations[Key]["params"]} params
 * @param {Operations[Key]["body"]} [body]
 * @param {AbortSignal} [signal]
 * @returns {Promise<Operations[Key]["result"]>}
 */
export async function callAPI(operation, params, body, signal) {
  const method = operation.slice(0, operation.indexOf(" "));
  try {
    const response = await sendRequest(buildURL(operation, params), { method, body: body && JSON.stringify(body), signal });
    return response.status === 204 ? null : await response.json();
  } finally {
    if (method !== "GET") mutationCountStore.set(mutationCountStore.value + 1);
  }
}

/**
 * Returns the body of a GET operation that is not JSON.
 * @template {keyof Operations} Key
 * @param {Key} operation
 * @param {Operations[Key]["params"]} params
 * @param {AbortSignal} [signal]
 */
export async function fetchText(operation, params, signal) {
  return (await sendRequest(buildURL(operation, params), { signal })).text();
}

/**
 * Opens a WebSocket. A browser cannot set its headers, so the token is a second subprotocol.
 * @param {string} url
 * @param {string} protocol
 */
export function openSocket(url, protocol) {
  return new WebSocket(location.origin.replace(/^http/, "ws") + url, [protocol, getToken()].filter(Boolean));
}
