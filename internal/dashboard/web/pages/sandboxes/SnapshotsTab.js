import { h } from "preact";
import { useState } from "preact/hooks";
import { Panel } from "../../components/Panel.js";
import { Resource } from "../../components/Resource.js";
import { useLive } from "../../hooks/useLive.js";
import { callAPI } from "../../lib/api.js";
import { showToast } from "../../lib/toasts.js";
import { getAddress } from "./address.js";
import { ForkDialog } from "./ForkDialog.js";
import { LineageNode } from "./LineageNode.js";
import { PlanDialog } from "./PlanDialog.js";

/** @typedef {{action: "fork" | "restore" | "delete-snapshot", owner: SandboxAddress, snapshot: string}} SnapshotRequest */

/** @param {SnapshotRequest} request */
async function changeSnapshot({ action, owner, snapshot }) {
  const params = { ...owner, name: snapshot };
  if (action === "restore") await callAPI("POST /sandboxes/{task}/snapshots/{name}/restore", params);
  else await callAPI("DELETE /sandboxes/{task}/snapshots/{name}", params);
  showToast(`${action === "restore" ? "Restored" : "Deleted"} ${snapshot}.`);
}

/** @param {{sandbox: Schema<"Sandbox">}} props */
export function SnapshotsTab({ sandbox }) {
  const state = useLive("GET /sandboxes/{task}/lineage", getAddress(sandbox));
  const [request, setRequest] = useState(/** @type {SnapshotRequest | null} */ (null));
  const onClose = () => setRequest(null);
  /** @param {Schema<"Lineage">} root */
  const renderTree = (root) => [
    h("ul", { class: "tree" }, h(LineageNode, { node: root, onRequest: setRequest })),
    root.snapshots.length + root.forks.length === 0 &&
      h("p", { class: "panel-note" }, "No snapshots or forks yet. Save a snapshot before a risky step, or fork to try several approaches."),
  ];
  return h(Panel, { title: "Snapshots and forks" },
    h(Resource, { state, render: renderTree }),
    request && (request.action === "fork"
      ? h(ForkDialog, { sandbox: request.owner, snapshot: request.snapshot, onClose })
      : h(PlanDialog, {
        action: request.action, sandboxes: [request.owner], snapshot: request.snapshot, onConfirm: () => changeSnapshot(request), onClose,
      })));
}
