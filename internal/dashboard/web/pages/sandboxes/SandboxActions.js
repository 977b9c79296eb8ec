import { Fragment, h } from "preact";
import { useState } from "preact/hooks";
import { Button } from "../../components/Button.js";
import { callAPI } from "../../lib/api.js";
import { navigate } from "../../lib/router.js";
import { showToast } from "../../lib/toasts.js";
import { getAddress } from "./address.js";
import { ForkDialog } from "./ForkDialog.js";
import { PlanDialog } from "./PlanDialog.js";
import { SnapshotDialog } from "./SnapshotDialog.js";
import { StartButton } from "./StartButton.js";

/** @param {{sandbox: Schema<"Sandbox">}} props */
export function SandboxActions({ sandbox }) {
  const [dialog, setDialog] = useState("");
  const address = getAddress(sandbox);
  const onClose = () => setDialog("");
  const stopSandbox = () => callAPI("POST /sandboxes/{task}/stop", address);
  /** @param {boolean} purge */
  const removeSandbox = async (purge) => {
    await callAPI("DELETE /sandboxes/{task}", { ...address, purge });
    showToast(`Removed ${sandbox.task}.`);
    navigate("sandboxes");
  };
  return h(Fragment, null,
    sandbox.state === "running"
      ? h(Button, { icon: "pause", onClick: () => callAPI("POST /sandboxes/{task}/pause", address) }, "Pause")
      : h(StartButton, { sandbox }),
    ["running", "paused", "unknown"].includes(sandbox.state) && h(Button, { icon: "stop", onClick: () => setDialog("stop") }, "Stop"),
    h(Button, { icon: "camera", onClick: () => setDialog("snapshot") }, "Snapshot"),
    h(Button, { icon: "fork", onClick: () => setDialog("fork") }, "Fork"),
    h(Button, { icon: "trash", variant: "danger", title: "Remove", onClick: () => setDialog("remove") }),
    dialog === "snapshot" && h(SnapshotDialog, { sandbox, onClose }),
    dialog === "fork" && h(ForkDialog, { sandbox, onClose }),
    dialog === "stop" && h(PlanDialog, { action: "stop", sandboxes: [address], onConfirm: stopSandbox, onClose }),
    dialog === "remove" && h(PlanDialog, { action: "remove", sandboxes: [address], onConfirm: removeSandbox, onClose }));
}
