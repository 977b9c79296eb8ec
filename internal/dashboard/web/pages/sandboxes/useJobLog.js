import { useEffect, useState } from "preact/hooks";
import { buildURL, callAPI } from "../../lib/api.js";
import { subscribe } from "../../lib/stream.js";
import { decodeBase64 } from "./log-pages.js";

const logOperation = "GET /sandboxes/{task}/jobs/{job}/log";
const pageBytes = 256 << 10;
const initialMaxBytes = 4 * pageBytes;
/** It limits the rate of pages for a job that never pauses. */
const resubscribeDelayMs = 100;

/** @typedef {{offset: number, bytes: Uint8Array}} Chunk */

/**
 * Follows a job's log. It subscribes to the page at the offset after the last one, so a new connection resumes without a gap.
 * @param {SandboxAddress} address
 * @param {Schema<"Job">} job
 */
export function useJobLog(address, job) {
  const params = { ...address, job: job.id, encoding: /** @type {const} */ ("base64") };
  const [log, setLog] = useState({
    chunks: /** @type {Chunk[]} */ ([]), nextOffset: Math.max(0, job.log_bytes - pageBytes), maxBytes: initialMaxBytes,
  });
  useEffect(() => {
    const offset = log.nextOffset;
    let unsubscribe = () => {};
    /** @param {ResourceState<Schema<"LogPage">>} state The subscriber to the job reports the errors. */
    const appendPage = ({ data }) => {
      if (!data || data.next_offset === offset) return;
      unsubscribe();
      const chunk = { offset: offset + data.skipped_bytes, bytes: decodeBase64(data.text) };
      setLog(({ chunks, maxBytes }) => {
        if (data.job.log_bytes - data.next_offset > maxBytes) return { chunks: [], nextOffset: data.job.log_bytes - pageBytes, maxBytes };
        const retained = data.skipped_bytes > 0 ? [] : chunks.filter((earlier) => data.next_offset - earlier.offset <= maxBytes);
        return { chunks: [...retained, chunk], nextOffset: data.next_offset, maxBytes };
      });
    };
    const timer = setTimeout(() => {
      unsubscribe = subscribe(buildURL(logOperation, { ...params, offset, limit: pageBytes }), appendPage);
    }, log.chunks.length > 0 ? resubscribeDelayMs : 0);
    return () => {
      clearTimeout(timer);
      unsubscribe();
    };
  }, [log.nextOffset]);

  const startOffset = log.chunks[0]?.offset ?? 0;
  const loadEarlier = async () => {
    const offset = Math.max(job.dropped_bytes, startOffset - pageBytes);
    const page = await callAPI(logOperation, { ...params, offset, limit: startOffset - offset });
    setLog((current) => (current.chunks[0]?.offset !== startOffset || page.skipped_bytes > 0 ? current : {
      ...current, chunks: [{ offset, bytes: decodeBase64(page.text) }, ...current.chunks], maxBytes: current.maxBytes + pageBytes,
    }));
  };
  return { chunks: log.chunks, startOffset, loadEarlier };
}
