import { h } from "preact";
import { useState } from "preact/hooks";
import { BoundedList } from "../../components/BoundedList.js";
import { Checkbox } from "../../components/Checkbox.js";
import { FormDialog } from "../../components/FormDialog.js";
import { Icon } from "../../components/Icon.js";
import { Notice } from "../../components/Notice.js";
import { Resource } from "../../components/Resource.js";
import { useRequest } from "../../hooks/useRequest.js";
import { callAPI } from "../../lib/api.js";
import { formatCount } from "../../lib/format.js";

const actions = /** @type {const} */ ({
  stop: { verb: "Stop", operation: "stop" },
  remove: { verb: "Remove", operation: "rm" },
  restore: { verb: "Restore", operation: "snapshot-restore" },
  "delete-snapshot": { verb: "Delete", operation: "snapshot-rm" },
});

/** @type {(title: string, isDeleted: boolean, resources: Schema<"Resource">[]) => Children} */
function renderResources(title, isDeleted, resources) {
  /** @param {Schema<"Resource">} resource */
  const render = ({ description }) => h("li", { key: description }, h(Icon, { name: isDeleted ? "close" : "check" }), description);
  return h("section", { class: isDeleted ? "plan-deletes" : "plan-keeps", "data-tone": isDeleted ? "red" : "green" },
    h("h3", null, title),
    resources.length > 0 ? h("ul", null, h(BoundedList, { items: resources, limit: 10, render })) : h("p", { class: "muted" }, "Nothing"));
}

/**
 * Shows the server's plan of what an action deletes and keeps, and asks for confirmation.
 * @param {{
 *   action: keyof typeof actions, sandboxes: SandboxAddress[], snapshot?: string, forcesPurge?: boolean,
 *   onConfirm: (purge: boolean) => Promise<unknown>, onClose: () => void,
 * }} props
 */
export function PlanDialog({ action, sandboxes, snapshot, forcesPurge = false, onConfirm, onClose }) {
  const [purge, setPurge] = useState(forcesPurge);
  const { verb } = actions[action];
  const operation = purge ? "rm-purge" : actions[action].operation;
  const plan = useRequest((signal) => callAPI("POST /plans", {}, { operation, snapshot, sandboxes }, signal), [operation]);
  const sandboxText = sandboxes.length === 1 ? sandboxes[0].task : formatCount(sandboxes.length, "sandbox");
  /** @param {Schema<"OperationPlan">} data */
  const renderPlan = ({ deletes, keeps, unsaved_work: unsavedWork }) => [
    h("div", { class: "plan" },
      renderResources(action === "restore" ? "Deletes or replaces" : "Deletes", true, deletes), renderResources("Keeps", false, keeps)),
    unsavedWork.length > 0 && h(Notice, { tone: "amber" },
      h("strong", null, "Check this before you continue"),
      h(BoundedList, { items: unsavedWork, limit: 5, render: (text) => h("p", null, text) })),
  ];
  return h(FormDialog, {
    title: `${verb} ${snapshot ? `the snapshot ${snapshot}` : sandboxText}?`, submitLabel: verb, danger: true,
    disabled: !plan.data, onSubmit: () => onConfirm(purge), onClose,
  },
  action === "remove" && !forcesPurge &&
    h(Checkbox, { label: "Also delete the persistent files and snapshots", name: "purge", checked: purge, onChange: setPurge }),
  h(Resource, { state: plan, render: renderPlan }));
}
