import { buildHref } from "../../lib/router.js";

/**
 * @param {SandboxAddress} sandbox
 * @returns {SandboxAddress} Only the fields that the API takes as parameters.
 */
export const getAddress = ({ task, mount }) => ({ task, mount: mount || undefined });

/**
 * @param {SandboxAddress} sandbox
 * @param {import("../../lib/router.js").ParamsPatch} [params]
 */
export const buildSandboxHref = (sandbox, params) => buildHref("sandbox", { ...getAddress(sandbox), ...params });

/** @param {string} path */
export const getBaseName = (path) => path.split("/").findLast(Boolean) ?? "/";
