import { h } from "preact";
import { Icon } from "../../components/Icon.js";
import { useLive } from "../../hooks/useLive.js";
import { formatCount } from "../../lib/format.js";
import { LineCounts } from "../review/LineCounts.js";
import { buildSandboxHref, getAddress, getBaseName } from "../sandboxes/address.js";

/**
 * A copy of a project that has unapplied changes, or that may have: only a running sandbox can list them.
 * @param {{sandbox: Schema<"Sandbox">}} props
 */
export function CopyRow({ sandbox }) {
  const isRunning = sandbox.state === "running";
  const { data, error } = useLive("GET /sandboxes/{task}/project/changes", isRunning ? getAddress(sandbox) : null);
  if (isRunning && !error && !data?.changes.length) return null;
  const status = data ? formatCount(data.changes.length, "file") : isRunning ? "changes unknown" : `${sandbox.state}, may have changes`;
  return h("a", { class: "list-row", href: buildSandboxHref(sandbox, { tab: "changes" }), title: error?.message },
    h(Icon, { name: "diff" }),
    h("div", { class: "list-text" },
      h("span", { class: "truncate" }, sandbox.task), h("small", { class: "truncate" }, `${getBaseName(sandbox.mount ?? "")} · ${status}`)),
    data && h(LineCounts, { files: data.changes }));
}
