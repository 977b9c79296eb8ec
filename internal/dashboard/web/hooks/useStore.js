import { useLayoutEffect, useState } from "preact/hooks";

/**
 * Returns the value of store, and renders again when it changes.
 * @template Value
 * @param {import("../lib/store.js").Store<Value>} store
 */
export function useStore(store) {
  const [, setValue] = useState(store.value);
  useLayoutEffect(() => {
    setValue(() => store.value);
    return store.subscribe(() => setValue(() => store.value));
  }, [store]);
  return store.value;
}
