import { Fragment, h } from "preact";
import { useState } from "preact/hooks";
import { ActionNotice } from "../../components/ActionNotice.js";
import { useLive } from "../../hooks/useLive.js";
import { callAPI } from "../../lib/api.js";
import { showToast } from "../../lib/toasts.js";
import { WorkerDialog } from "../profiles/WorkerDialog.js";

/**
 * Offers what cards lack in order to run: an agent for their profile, or a gateway.
 * @param {{board: string, cards: Schema<"Card">[]}} props
 */
export function SetupNotices({ board, cards }) {
  const { profiles = [], current } = useLive("GET /profiles", {}).data ?? {};
  const [dialogProfile, setDialogProfile] = useState("");
  const gateway = cards.some((card) => card.waits_for === "gateway") && profiles.find(({ name }) => name === current)?.gateway;
  const workerlessProfiles = profiles.filter(({ name, has_worker: hasWorker, error }) =>
    !hasWorker && !error && cards.some((card) => card.waits_for === "profile" && card.profile === name));
  const dispatchOnce = async () => {
    const report = await callAPI("POST /boards/{board}/dispatch", { board });
    showToast(`Tasks started: ${report.spawned.length}.`);
  };
  const startGateway = () => callAPI("POST /gateway/{verb}", { verb: "start" });
  return h(Fragment, null,
    workerlessProfiles.map(({ name }) => h(ActionNotice, {
      key: name, tone: "amber", label: "Choose an agent", onClick: () => setDialogProfile(name),
    }, `The profile ${name} has no agent, so its tasks without a command wait.`)),
    gateway && !gateway.alive && h(ActionNotice, { tone: "amber", label: "Start the gateway", onClick: startGateway },
      "No gateway is running, so ready tasks wait."),
    gateway && gateway.state === "running" && h(ActionNotice, { tone: "amber", label: "Dispatch once", onClick: dispatchOnce },
      `The gateway of ${current} is not dispatching, so ready tasks wait. See its kanban.dispatch_in_gateway.`),
    dialogProfile && h(WorkerDialog, { profile: dialogProfile, onClose: () => setDialogProfile("") }));
}
