import { useState } from "preact/hooks";
import { locationStore } from "../lib/router.js";
import { getToken, sessionStore } from "../lib/session.js";

const storageKey = "berth.drafts";

/**
 * The edited fields of each form, by profile and key. They may hold secrets, so they last only until the tab closes or signs out.
 * @type {Map<string, any>}
 */
const drafts = new Map(JSON.parse(sessionStorage.getItem(storageKey) ?? "[]"));
addEventListener("pagehide", () => sessionStorage.setItem(storageKey, JSON.stringify([...drafts])));
sessionStore.subscribe(() => {
  if (sessionStore.value.status !== "signed-out" || getToken()) return;
  drafts.clear();
  sessionStorage.removeItem(storageKey);
});

/**
 * Returns the values of a form, a function that changes some, and one that discards the changes.
 * The changes outlast the component and a reload, so a dialog that is closed and opened again still has them.
 * @template {object} Values
 * @param {string} key
 * @param {Values} initialValues
 * @returns {[Values, (patch: Partial<Values>) => void, () => void]}
 */
export function useDraft(key, initialValues) {
  const scopedKey = `${locationStore.value.params.profile}/${key}`;
  const [, setChangeCount] = useState(0);
  /** @param {Partial<Values> | null} patch */
  const update = (patch) => {
    if (patch) drafts.set(scopedKey, { ...drafts.get(scopedKey), ...patch });
    else drafts.delete(scopedKey);
    setChangeCount((count) => count + 1);
  };
  return [{ ...initialValues, ...drafts.get(scopedKey) }, update, () => update(null)];
}
