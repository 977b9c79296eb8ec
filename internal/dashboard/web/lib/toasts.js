import { Store } from "./store.js";

/** @typedef {{id: number, text: string, isError: boolean}} Toast */

const maxToasts = 4;

export const toastStore = new Store(/** @type {Toast[]} */ ([]));
let lastID = 0;

/** @param {number} id */
export const dismissToast = (id) => toastStore.set(toastStore.value.filter((toast) => toast.id !== id));

/**
 * @param {string} text
 * @param {boolean} [isError]
 */
export function showToast(text, isError = false) {
  const id = ++lastID;
  toastStore.set([...toastStore.value.filter((toast) => toast.text !== text), { id, text, isError }].slice(-maxToasts));
  setTimeout(() => dismissToast(id), isError ? 12_000 : 4000);
}

/** @param {unknown} error */
export const describeError = (error) => (error instanceof Error ? error.message : String(error));

/** @param {unknown} error */
export const showError = (error) => showToast(describeError(error), true);
