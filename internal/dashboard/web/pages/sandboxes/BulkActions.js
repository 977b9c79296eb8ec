import { Fragment, h } from "preact";
import { useState } from "preact/hooks";
import { Button } from "../../components/Button.js";
import { callAPI } from "../../lib/api.js";
import { formatCount } from "../../lib/format.js";
import { updateParams } from "../../lib/router.js";
import { showToast } from "../../lib/toasts.js";
import { getAddress } from "./address.js";
import { PlanDialog } from "./PlanDialog.js";

const maxSelection = 10_000;
const pastTenses = { stop: "Stopped", pause: "Paused", resume: "Started", remove: "Removed" };

const clearSelection = () => updateParams({ selected: "" }, { replace: true });

/**
 * Throws an error that names the first failures, if there are any.
 * @param {keyof typeof pastTenses} action
 * @param {SandboxAddress[]} sandboxes
 * @param {boolean} [purge]
 */
async function runBulkAction(action, sandboxes, purge) {
  const { failures } = await callAPI("POST /selection/{action}", { action }, { sandboxes, purge });
  const summary = `${pastTenses[action]} ${formatCount(sandboxes.length - failures.length, "sandbox")}.`;
  if (failures.length > 0) {
    const details = failures.slice(0, 5).map(({ task, error }) => `${task}: ${error}`);
    throw new Error([`${summary} ${failures.length} failed:`, ...details].join("\n"));
  }
  showToast(summary);
  clearSelection();
}

/**
 * The actions on the selected sandboxes. selected is as in SandboxTable, and total counts the sandboxes that match filter.
 * @param {{filter: {search?: string, label?: string, state?: string}, selected: string, total: number}} props
 */
export function BulkActions({ filter, selected, total }) {
  // The dialog acts on the sandboxes whose plan it shows, even if more match the filter by then.
  const [pending, setPending] = useState(/** @type {{action: "stop" | "remove", sandboxes: SandboxAddress[]} | null} */ (null));
  const names = new Set(selected.split(","));
  const count = selected === "all" ? total : names.size;
  /** @param {(state: string) => boolean} [appliesTo] */
  const listSelected = async (appliesTo = () => true) => {
    const { sandboxes } = await callAPI("GET /search/sandboxes", { ...filter, limit: maxSelection });
    const matches = sandboxes.filter((sandbox) => !sandbox.private && (selected === "all" || names.has(sandbox.name)));
    const addresses = matches.filter(({ state }) => appliesTo(state)).map(getAddress);
    if (addresses.length === 0) throw new Error("The action applies to none of the selected sandboxes.");
    return addresses;
  };
  /** @param {"stop" | "remove"} action */
  const showPlan = async (action) => setPending({ action, sandboxes: await listSelected() });
  const pauseSelected = async () => runBulkAction("pause", await listSelected((state) => state === "running"));
  const startSelected = async () => runBulkAction("resume", await listSelected((state) => state !== "running"));
  const selectAll = () => updateParams({ selected: "all" }, { replace: true });
  return h(Fragment, null,
    selected && h("div", { class: "bulk-actions", role: "group", "aria-label": "Selected sandboxes" },
      h("strong", null, `${count.toLocaleString("en")} selected`),
      count < total && h(Button, { variant: "quiet", onClick: selectAll }, `Select all ${total.toLocaleString("en")}`),
      filter.state !== "removed" && [
        h(Button, { icon: "pause", onClick: pauseSelected }, "Pause"),
        h(Button, { icon: "play", title: "Start or resume", onClick: startSelected }, "Start"),
        h(Button, { icon: "stop", onClick: () => showPlan("stop") }, "Stop"),
      ],
      h(Button, { icon: "trash", variant: "danger", onClick: () => showPlan("remove") }, "Remove"),
      h(Button, { icon: "close", variant: "quiet", title: "Clear the selection", onClick: clearSelection })),
    pending && h(PlanDialog, {
      ...pending, forcesPurge: filter.state === "removed",
      onConfirm: (purge) => runBulkAction(pending.action, pending.sandboxes, purge), onClose: () => setPending(null),
    }));
}
