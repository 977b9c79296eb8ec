// The URL holds the whole location, as #/PAGE?NAME=VALUE.
import { useStore } from "../hooks/useStore.js";
// oxlint-disable-next-line no-unassigned-import -- it rewrites the URL of a sign-in before parseLocation reads it
import "./session.js";
import { Store } from "./store.js";

/** @typedef {Record<string, string | number | undefined | null>} ParamsPatch An empty value omits its parameter. */

/** @returns {{page: string, params: Record<string, string | undefined>}} */
function parseLocation() {
  const [, page = "", query = ""] = /^#\/([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  return { page: page || "overview", params: Object.fromEntries(new URLSearchParams(query)) };
}

export const locationStore = new Store(parseLocation());
addEventListener("hashchange", () => locationStore.set(parseLocation()));

export const useLocation = () => useStore(locationStore);

/**
 * Returns the link to a page, in the current profile unless params names another.
 * @param {string} page
 * @param {ParamsPatch} [params]
 */
export function buildHref(page, params = {}) {
  const entries = Object.entries({ profile: locationStore.value.params.profile, ...params }).filter(([, value]) => (value ?? "") !== "");
  return `#/${page}?${new URLSearchParams(entries.map(([name, value]) => [name, String(value)]))}`;
}

/**
 * Returns the link to the current location with some parameters changed.
 * @param {ParamsPatch} patch
 */
export const buildPatchedHref = (patch) => buildHref(locationStore.value.page, { ...locationStore.value.params, ...patch });

/**
 * @param {string} page
 * @param {ParamsPatch} [params]
 * @param {{replace?: boolean}} [options] With replace, the history gets no new entry.
 */
export function navigate(page, params, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", buildHref(page, params));
  locationStore.set(parseLocation());
}

/**
 * @param {ParamsPatch} patch
 * @param {{replace?: boolean}} [options]
 */
export function updateParams(patch, options) {
  const { page, params } = parseLocation(); // after a click on a link, locationStore is outdated until the hashchange event
  navigate(page, { ...params, ...patch }, options);
}
