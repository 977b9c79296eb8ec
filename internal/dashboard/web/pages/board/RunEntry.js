import { h } from "preact";
import { BoundedText } from "../../components/BoundedText.js";
import { RelativeTime } from "../../components/RelativeTime.js";
import { StateBadge } from "../../components/StateBadge.js";
import { formatDuration } from "../../lib/format.js";

/** @param {{run: Schema<"Run">, showsSummary: boolean}} props */
export function RunEntry({ run, showsSummary }) {
  return h("div", { class: "entry" },
    h("header", null,
      h(StateBadge, { state: run.outcome ?? "running" }),
      run.profile && h("strong", null, run.profile),
      run.ended_at && h("span", null, `took ${formatDuration(run.ended_at - (run.started_at ?? run.ended_at))}`),
      run.exit_code !== null && h("span", null, `exit code ${run.exit_code}`),
      h(RelativeTime, { time: run.started_at })),
    showsSummary && run.summary && h(BoundedText, { text: run.summary, lineLimit: 6 }),
    run.error && h(BoundedText, { text: run.error, lineLimit: 6, mono: true }));
}
