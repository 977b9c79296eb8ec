// What the board's components share: texts for statuses, and the requests that move a task.
import { callAPI } from "../../lib/api.js";

/** @typedef {Schema<"Card">["status"]} Status */

/** @type {Record<Status, {label: string, tone: Tone, meaning: string}>} */
export const statuses = {
  triage: { label: "Triage", tone: "neutral", meaning: "To be specified, or split by the orchestrator" },
  todo: { label: "Todo", tone: "neutral", meaning: "Does not run until you promote it or a parent finishes" },
  scheduled: { label: "Scheduled", tone: "amber", meaning: "Does not run until you unblock it" },
  ready: { label: "Ready", tone: "blue", meaning: "Runs as soon as there is capacity" },
  running: { label: "Running", tone: "green", meaning: "A worker has it" },
  blocked: { label: "Blocked", tone: "red", meaning: "Needs a person before it can go on" },
  review: { label: "Review", tone: "purple", meaning: "Waits for a review" },
  done: { label: "Done", tone: "blue", meaning: "Finished, so its children can run" },
  archived: { label: "Archived", tone: "neutral", meaning: "Off the board for good" },
};

/**
 * Returns why a task does not run, or "" if its status says enough.
 * @param {Schema<"Card">} card
 */
export function describeWait({ waits_for: kind, cause = "", profile, status }) {
  const texts = {
    assignee: "Has no assignee",
    profile: `Cannot run in ${profile}: ${cause}`,
    capacity: `Waits for capacity (${cause || "max_in_progress_per_profile"})`,
    hold: `Held: ${cause}`,
    parent: `Waits for “${cause}”`,
    person: status === "todo" ? "Waits to be promoted" : cause,
    gateway: "Waits for a gateway",
  };
  return kind ? texts[kind] : "";
}

/**
 * Moves a task, unless its status differs from the one that the user saw.
 * @param {string} board
 * @param {Schema<"Card">} card
 * @param {Schema<"TaskMove">} move
 */
export const moveTask = (board, card, move) =>
  callAPI("POST /boards/{board}/tasks/{id}/move", { board, id: card.id }, { ...move, expected_status: card.status, actor: "dashboard" });
