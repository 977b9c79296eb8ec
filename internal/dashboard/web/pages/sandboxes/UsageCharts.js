import { h } from "preact";
import { Notice } from "../../components/Notice.js";
import { TimeChart } from "../../components/TimeChart.js";
import { useLive } from "../../hooks/useLive.js";
import { formatBytes, formatCount, formatCPU } from "../../lib/format.js";
import { getAddress } from "./address.js";

const mebibyte = 2 ** 20;

/** @param {{sandbox: Schema<"Sandbox">}} props */
export function UsageCharts({ sandbox }) {
  const { data, error } = useLive("GET /sandboxes/{task}/metrics", getAddress(sandbox));
  if (error) return h(Notice, { tone: "red" }, error.message);
  const samples = data?.samples ?? [];
  const latest = sandbox.state === "running" ? samples.at(-1) : undefined;
  const { cpu: cpuLimit, memory_mb: memoryLimit } = sandbox.limits;
  const charts = /** @type {const} */ ([
    { label: "CPU", field: "cpu", format: formatCPU, minTop: 0.5, tone: "green", limit: cpuLimit && formatCount(cpuLimit, "core") },
    {
      label: "Memory", field: "memory_bytes", format: formatBytes, minTop: 16 * mebibyte, tone: "blue",
      limit: memoryLimit && formatBytes(memoryLimit * mebibyte),
    },
  ]);
  return h("div", { class: "two-columns" }, charts.map(({ label, field, format, minTop, tone, limit }) =>
    h("section", { key: label, class: "panel usage" },
      h("div", { class: "row" },
        h("h2", { class: "muted" }, label), h("strong", null, latest ? format(latest[field]) : "–"),
        h("span", { class: "spacer" }), h("small", null, limit ? `Limit ${limit}` : "No limit")),
      h(TimeChart, {
        label, format, minTop, tone, points: samples.map((sample) => ({ time: Date.parse(sample.time), value: sample[field] })),
      }))));
}
