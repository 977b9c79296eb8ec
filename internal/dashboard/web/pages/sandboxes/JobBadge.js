import { h } from "preact";
import { Badge } from "../../components/Badge.js";
import { StateBadge } from "../../components/StateBadge.js";

/** @param {{job: Schema<"Job">}} props */
export function JobBadge({ job }) {
  if (job.timed_out) return h(StateBadge, { state: "timed out" });
  if (job.state !== "exited") return h(StateBadge, { state: job.restarting ? "restarting" : job.state });
  return job.exit_code ? h(Badge, { label: `exit ${job.exit_code}`, tone: "red" }) : h(StateBadge, { state: "done" });
}
