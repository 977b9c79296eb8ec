import { useEffect, useState } from "preact/hooks";
import { connectionStore } from "../lib/stream.js";

/**
 * Runs load whenever dependencies change, for a read that is too expensive for useLive.
 * A request that got no response is repeated when the event stream reconnects.
 * @template Data
 * @param {(signal: AbortSignal) => Promise<Data>} load
 * @param {unknown[]} dependencies JSON values.
 * @returns {ResourceState<Data> & {reload: () => void}}
 */
export function useRequest(load, dependencies) {
  const key = JSON.stringify(dependencies);
  const [attemptCount, setAttemptCount] = useState(0);
  const [latest, setLatest] = useState({ key, state: /** @type {ResourceState<Data>} */ ({}) });
  const reload = () => setAttemptCount((count) => count + 1);
  useEffect(() => {
    const controller = new AbortController();
    /** @param {ResourceState<Data>} state */
    const setState = (state) => controller.signal.aborted || setLatest({ key, state });
    load(controller.signal).then((data) => setState({ data }), (error) => setState({ error }));
    return () => controller.abort();
  }, [key, attemptCount]);
  useEffect(() => (latest.state.error?.status === 0 ? connectionStore.subscribe(reload) : undefined), [latest]);
  return { ...(latest.key === key ? latest.state : {}), reload };
}
