import { useRef, useState } from "preact/hooks";

/**
 * Returns a function that runs an action unless the previous one is pending, and whether one is.
 * @param {(error: unknown) => void} onError
 * @returns {[(action: () => unknown) => Promise<void>, boolean]}
 */
export function useAction(onError) {
  const pendingRef = useRef(false); // the state lags behind a second event in the same frame
  const [isPending, setIsPending] = useState(false);
  /** @param {() => unknown} action */
  const runAction = async (action) => {
    if (pendingRef.current) return;
    try {
      const result = action();
      if (!(result instanceof Promise)) return;
      pendingRef.current = true;
      setIsPending(true);
      await result;
    } catch (error) {
      onError(error);
    } finally {
      pendingRef.current = false;
      setIsPending(false);
    }
  };
  return [runAction, isPending];
}
