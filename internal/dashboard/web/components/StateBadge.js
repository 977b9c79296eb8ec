import { h } from "preact";
import { Badge } from "./Badge.js";

/** @type {Map<string, Tone>} */
const tones = new Map([
  ["running", "green"], ["done", "blue"], ["completed", "blue"], ["ready", "blue"], ["review", "purple"],
  ["paused", "amber"], ["starting", "amber"], ["restarting", "amber"], ["scheduled", "amber"], ["unknown", "amber"],
  ["failed", "red"], ["blocked", "red"], ["crashed", "red"], ["timed out", "red"], ["removed", "red"],
]);

/**
 * Shows the state of a sandbox, a job, a task or a gateway.
 * @param {{state: string}} props
 */
export function StateBadge({ state }) {
  const label = state.replaceAll("_", " ");
  return h(Badge, { label, tone: tones.get(label) });
}
