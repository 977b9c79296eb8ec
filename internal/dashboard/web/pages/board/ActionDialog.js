import { h } from "preact";
import { useState } from "preact/hooks";
import { FormDialog } from "../../components/FormDialog.js";
import { TextField } from "../../components/TextField.js";
import { useDraft } from "../../hooks/useDraft.js";
import { moveTask } from "./tasks.js";

/**
 * The actions that are confirmed first, with the field of the move that each asks for.
 * @type {Record<string, {text: string, field?: "reason" | "reviewer"}>}
 */
export const actionDialogs = {
  block: { text: "It does not run until you unblock it.", field: "reason" },
  schedule: { text: "It does not run until you unblock it.", field: "reason" },
  "request-review": { text: "Name a profile to review it, or leave that empty to review it yourself.", field: "reviewer" },
  reclaim: { text: "The task is queued for another run." },
  archive: { text: "It leaves the board and cannot be reopened. Tasks that wait for it can run." },
};

/** @param {{board: string, card: Schema<"Card">, action: string, label: string, onClose: () => void}} props */
export function ActionDialog({ board, card: latestCard, action, label, onClose }) {
  const [card] = useState(latestCard); // the move expects the status that the dialog was opened on
  const [draft, updateDraft, clearDraft] = useDraft(`${action}/${board}/${card.id}`, { text: "" });
  const { text, field } = actionDialogs[action];
  const onSubmit = () => moveTask(board, card, field ? { action, [field]: draft.text } : { action }).then(clearDraft);
  return h(FormDialog, { title: `${label}: ${card.id}`, submitLabel: label, danger: action === "archive", onSubmit, onClose },
    h("p", null, text, card.status === "running" && " Its worker is ended."),
    field && h(TextField, {
      label: field === "reason" ? "Reason" : "Reviewer", name: field, value: draft.text, onChange: (value) => updateDraft({ text: value }),
    }));
}
