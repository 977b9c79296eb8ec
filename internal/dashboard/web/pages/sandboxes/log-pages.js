import { callAPI } from "../../lib/api.js";
import { saveFile } from "../../lib/download.js";

const downloadPageBytes = 4 << 20;

/** @param {string} text */
export const decodeBase64 = (text) => Uint8Array.from(atob(text), (character) => character.charCodeAt(0));

/**
 * Saves a job's log up to endOffset.
 * @param {SandboxAddress & {job: string}} params
 * @param {number} endOffset
 */
export async function downloadJobLog(params, endOffset) {
  const pages = [];
  for (let offset = 0; offset < endOffset;) {
    const page = await callAPI("GET /sandboxes/{task}/jobs/{job}/log", { ...params, offset, limit: downloadPageBytes, encoding: "base64" });
    pages.push(decodeBase64(page.text));
    if (page.next_offset <= offset) break;
    offset = page.next_offset;
  }
  saveFile(pages, `${params.job}.log`);
}
