import { h } from "preact";
import { useState } from "preact/hooks";
import { Button } from "../../components/Button.js";
import { FormDialog } from "../../components/FormDialog.js";
import { TextField } from "../../components/TextField.js";
import { useDraft } from "../../hooks/useDraft.js";
import { callAPI } from "../../lib/api.js";
import { showToast } from "../../lib/toasts.js";

/**
 * Returns a task to its implementer, with a comment and the notes on lines of its diff.
 * @param {{board: string, task: Schema<"Task">, noteEditor?: import("./LineNote.js").NoteEditor, onClose: () => void}} props
 */
export function RequestChangesDialog({ board, task, noteEditor, onClose }) {
  const [draft, updateDraft, clearDraft] = useDraft(`request-changes/${board}/${task.id}`, { comment: "" });
  const [expectedStatus] = useState(task.status ?? undefined);
  const notes = Object.entries(noteEditor?.notes ?? {}).flatMap(([key, note]) => (note?.text.trim() ? { key, ...note } : []));
  const onSubmit = async () => {
    const paragraphs = [draft.comment.trim(), ...notes.map(({ location, quote, text }) => `${location}\n> ${quote}\n${text.trim()}`)];
    await callAPI("POST /boards/{board}/tasks/{id}/request-changes", { board, id: task.id },
      { comment: paragraphs.filter(Boolean).join("\n\n"), actor: "dashboard", expected_status: expectedStatus });
    clearDraft();
    for (const { key } of notes) noteEditor?.setNote(key, undefined);
    showToast("The task is queued again, with your comment.");
  };
  return h(FormDialog, { title: "Request changes", submitLabel: "Send back", onSubmit, onClose },
    h(TextField, {
      label: "Comment", name: "comment", multiline: true, rows: 5, required: notes.length === 0, value: draft.comment,
      hint: noteEditor ? "The worker is shown this. Click a line number in the diff to comment on that line." : "The worker is shown this.",
      onChange: (comment) => updateDraft({ comment }),
    }),
    notes.map(({ key, location, text }) => h("div", { key, class: "pending-note" },
      h("div", null, h("code", { class: "muted" }, location), h("p", null, text)),
      h(Button, { variant: "quiet", small: true, icon: "trash", title: "Delete the comment", onClick: () => noteEditor?.setNote(key) }))));
}
