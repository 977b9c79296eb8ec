import { Store } from "../lib/store.js";
import { useStore } from "./useStore.js";

const tickStore = new Store(0);
setInterval(() => document.hidden || tickStore.set(tickStore.value + 1), 5000);

/** Returns the time in milliseconds, and renders again every few seconds. */
export function useNow() {
  useStore(tickStore);
  return Date.now();
}
