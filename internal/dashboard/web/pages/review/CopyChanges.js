import { h } from "preact";
import { useLive } from "../../hooks/useLive.js";
import { formatCount } from "../../lib/format.js";
import { LineCounts } from "./LineCounts.js";

/**
 * The totals of the unapplied changes in a running sandbox's copy.
 * @param {SandboxAddress} props
 */
export function CopyChanges({ task, mount }) {
  const { data, error } = useLive("GET /sandboxes/{task}/project/changes", { task, mount });
  if (!data?.changes.length) return h("span", { class: "muted", title: error?.message }, error ? "Unknown" : data ? "No changes" : "…");
  return h("span", null, formatCount(data.changes.length, "file"), " ", h(LineCounts, { files: data.changes }));
}
