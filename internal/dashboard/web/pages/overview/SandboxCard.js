import { h } from "preact";
import { Icon } from "../../components/Icon.js";
import { RelativeTime } from "../../components/RelativeTime.js";
import { TimeChart } from "../../components/TimeChart.js";
import { useLive } from "../../hooks/useLive.js";
import { formatBytes, formatCount, formatCPU } from "../../lib/format.js";
import { buildSandboxHref, getAddress, getBaseName } from "../sandboxes/address.js";
import { describeCommand } from "../sandboxes/commands.js";
import { LabelChips } from "../sandboxes/LabelChips.js";
import { OutputTail } from "./OutputTail.js";
import { ScreenTail } from "./ScreenTail.js";

const sparklineSampleCount = 60;

/**
 * A running sandbox: its job or its last commands, its load, and the hosts that it was refused.
 * @param {{sandbox: Schema<"Sandbox">}} props
 */
export function SandboxCard({ sandbox }) {
  const address = sandbox.private ? null : getAddress(sandbox);
  const jobs = useLive("GET /sandboxes/{task}/search/jobs", address && { ...address, running: true }).data?.jobs;
  const job = jobs?.find(({ attachable }) => attachable) ?? jobs?.find(({ restart }) => !restart);
  const commandQuery = address && jobs && !job ? { ...address, kind: "command", limit: 3 } : null;
  const [command, ...earlierCommands] = useLive("GET /sandboxes/{task}/search/audit", commandQuery).data?.events ?? [];
  const samples = useLive("GET /sandboxes/{task}/metrics", address && { ...address, limit: sparklineSampleCount }).data?.samples ?? [];
  const refusals = useLive("GET /sandboxes/{task}/network", address).data?.refused ?? [];
  const refusedCount = new Set(refusals.map(({ target }) => target.replace(/:\d+$/, ""))).size;
  const latest = samples.at(-1);
  const isBusy = Boolean(job) || (command?.action === "exec" && command.exit_code == null && !command.error && Boolean(latest?.processes));
  const activityParams = job ? { tab: job.attachable ? "terminal" : "jobs", job: job.attachable ? "" : job.id } : { tab: "audit" };
  const points = samples.map(({ time, cpu }) => ({ time: Date.parse(time), value: cpu }));
  return h("article", { class: "panel sandbox-card", "data-task": sandbox.task, "data-busy": String(isBusy) },
    h("div", { class: "card-title" },
      h("span", { class: "activity-dot", title: isBusy ? "Working" : "Idle" }),
      address ? h("a", { class: "truncate name", href: buildSandboxHref(sandbox) }, sandbox.task) : h("strong", null, sandbox.task),
      sandbox.mount && h("small", { class: "truncate", title: sandbox.mount }, getBaseName(sandbox.mount)),
      h("span", { class: "spacer" }),
      h(LabelChips, { labels: sandbox.labels, limit: 1 })),
    h("a", { class: "card-activity", href: address ? buildSandboxHref(sandbox, activityParams) : undefined },
      !job && earlierCommands.toReversed().map(({ subject }) => h("code", { class: "truncate muted" }, `$ ${describeCommand(subject)}`)),
      job || command
        ? h("code", { class: "truncate" }, `$ ${describeCommand(job?.command ?? command.subject)}`)
        : h("code", { class: "muted" }, address ? "No commands yet" : "Private to the process that created it"),
      address && job && h(job.attachable ? ScreenTail : OutputTail, { key: job.id, address, job })),
    h("div", { class: "card-footer" },
      refusedCount > 0
        ? h("a", { class: "card-alert", href: buildSandboxHref(sandbox, { tab: "network" }) },
          h(Icon, { name: "alert" }), `${formatCount(refusedCount, "host")} refused`)
        : h("small", { class: "truncate" }, job ? "Started " : isBusy ? "Since " : "Idle · ",
          h(RelativeTime, { time: job?.started ?? command?.time ?? sandbox.last_used })),
      h("span", { class: "spacer" }),
      h(TimeChart, { compact: true, label: "CPU", tone: "green", minTop: 0.5, format: formatCPU, points }),
      latest && h("small", { class: "card-usage" }, `${formatCPU(latest.cpu)} · ${formatBytes(latest.memory_bytes)}`)));
}
