import { Fragment, h } from "preact";
import { useState } from "preact/hooks";
import { Button } from "../../components/Button.js";
import { RequestChangesDialog } from "../review/RequestChangesDialog.js";
import { ActionDialog, actionDialogs } from "./ActionDialog.js";
import { EditTaskDialog } from "./EditTaskDialog.js";
import { moveTask } from "./tasks.js";

/** @type {Record<string, string>} */
const actionLabels = {
  specify: "Make ready", promote: "Promote", complete: "Mark done", block: "Block", schedule: "Schedule", unblock: "Unblock",
  "request-review": "Request review", "request-changes": "Request changes", reclaim: "Restart", reopen: "Reopen", archive: "Archive",
};

/**
 * The buttons that edit and move a task.
 * @param {{board: string, overview: Schema<"TaskOverview">, isReviewing: boolean}} props A review has its own Request changes.
 */
export function TaskActions({ board, overview: { card, actions, detail }, isReviewing }) {
  const [dialogName, setDialogName] = useState("");
  const onClose = () => setDialogName("");
  /** @param {string} action */
  const runAction = (action) => (action in actionDialogs || action === "request-changes"
    ? setDialogName(action) : moveTask(board, card, { action }));
  return h(Fragment, null,
    h(Button, { icon: "edit", onClick: () => setDialogName("edit") }, "Edit"),
    actions.filter((action) => !isReviewing || action !== "request-changes").map((action) =>
      h(Button, { key: action, variant: action === "archive" ? "danger" : undefined, onClick: () => runAction(action) },
        actionLabels[action])),
    dialogName === "edit" && h(EditTaskDialog, { board, task: detail.task, onClose }),
    dialogName === "request-changes" && h(RequestChangesDialog, { board, task: detail.task, onClose }),
    dialogName in actionDialogs && h(ActionDialog, { board, card, action: dialogName, label: actionLabels[dialogName], onClose }));
}
