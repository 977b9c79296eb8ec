// Converts between a task and the text in its form.
import { formatDuration } from "../../lib/format.js";

/** @typedef {ReturnType<typeof formatTaskValues>} TaskValues */

/**
 * Returns the fields that can be set both at creation and later.
 * @param {Partial<Schema<"Task">>} task
 */
export function formatTaskValues(task) {
  return {
    title: task.title ?? "", body: task.body ?? "", command: task.command ?? "", assignee: task.assignee ?? "",
    priority: String(task.priority ?? 0), tenant: task.tenant ?? "", model: task.model_override ?? "",
    provider: task.provider_override ?? "", max_retries: String(task.max_retries ?? ""),
    max_runtime_seconds: task.max_runtime_seconds ? formatDuration(task.max_runtime_seconds) : "",
  };
}

/**
 * Returns the seconds in text such as "1h 30m". A bare number is seconds, and empty text is 0.
 * @param {string} text
 */
function parseDuration(text) {
  if (!/^\s*(\d+\s*[dhms]\s*)*(\d+\s*)?$/.test(text)) throw new Error("The time limit must be a duration, such as 30m or 1h 30m.");
  /** @type {Record<string, number>} */
  const unitSeconds = { d: 86_400, h: 3600, m: 60, s: 1, "": 1 };
  return [...text.matchAll(/(\d+)\s*([dhms]?)/g)].reduce((sum, [, count, unit]) => sum + Number(count) * unitSeconds[unit], 0);
}

/** @param {TaskValues} values */
export function parseTaskValues({ title, body, command, assignee, tenant, model, provider, ...numbers }) {
  return {
    title, body, command, assignee, tenant, model, provider, priority: Number(numbers.priority), max_retries: Number(numbers.max_retries),
    max_runtime_seconds: parseDuration(numbers.max_runtime_seconds),
  };
}
