import { h } from "preact";
import { FormDialog } from "../../components/FormDialog.js";
import { useDraft } from "../../hooks/useDraft.js";
import { useLive } from "../../hooks/useLive.js";
import { callAPI } from "../../lib/api.js";
import { TaskFields } from "./TaskFields.js";
import { formatTaskValues, parseTaskValues } from "./taskValues.js";

/**
 * Edits a task. It sends only the fields that the user changed, so it overwrites no other change.
 * @param {{board: string, task: Schema<"Task">, onClose: () => void}} props
 */
export function EditTaskDialog({ board, task, onClose }) {
  const profiles = useLive("GET /profiles", {}).data?.profiles ?? [];
  const storedValues = formatTaskValues(task);
  const [draft, updateDraft, clearDraft] = useDraft(`edit-task/${board}/${task.id}`, storedValues);
  const onSubmit = async () => {
    const stored = new Map(Object.entries(parseTaskValues(storedValues)));
    const changes = Object.entries(parseTaskValues(draft)).filter(([name, value]) => value !== stored.get(name));
    await callAPI("PATCH /boards/{board}/tasks/{id}", { board, id: task.id }, Object.fromEntries(changes));
    clearDraft();
  };
  return h(FormDialog, { title: `Edit ${task.id}`, submitLabel: "Save", wide: true, onSubmit, onClose },
    h(TaskFields, { values: draft, onChange: updateDraft, profiles }));
}
