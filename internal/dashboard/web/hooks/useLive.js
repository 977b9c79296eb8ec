import { useLayoutEffect, useState } from "preact/hooks";
import { buildURL } from "../lib/api.js";
import { subscribe } from "../lib/stream.js";

/**
 * Returns the current response of a GET operation, from the event stream. With null params it subscribes to nothing.
 * While only filters change, the previous response stays until the next arrives.
 * @template {Extract<keyof Operations, `GET ${string}`>} Key
 * @param {Key} operation
 * @param {Operations[Key]["params"] | null} params
 * @returns {ResourceState<Operations[Key]["result"]>}
 */
export function useLive(operation, params) {
  const url = params && buildURL(operation, params);
  const resource = url && identifyResource(url);
  const [latest, setLatest] = useState({ resource, state: {} });
  useLayoutEffect(() => (url ? subscribe(url, (state) => setLatest({ resource, state })) : undefined), [url]);
  return latest.resource === resource ? latest.state : {};
}

/**
 * Returns the parts of url that select a resource, as opposed to those that filter or page it.
 * @param {string} url
 */
function identifyResource(url) {
  const { pathname, searchParams } = new URL(url, location.origin);
  return JSON.stringify([pathname, ...["profile", "task", "mount", "path"].map((name) => searchParams.get(name))]);
}
