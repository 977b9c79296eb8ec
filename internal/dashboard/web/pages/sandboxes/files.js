import { buildURL, sendRequest } from "../../lib/api.js";
import { saveFile } from "../../lib/download.js";
import { getBaseName } from "./address.js";

/**
 * Saves a file, or a directory as a tar archive.
 * @param {SandboxAddress} address
 * @param {string} path
 * @param {boolean} isDirectory
 */
export async function downloadPath(address, path, isDirectory) {
  const operation = isDirectory ? "GET /sandboxes/{task}/files/tree" : "GET /sandboxes/{task}/files";
  const response = await sendRequest(buildURL(operation, { ...address, path }));
  saveFile([await response.blob()], getBaseName(path) + (isDirectory ? ".tar" : ""));
}
