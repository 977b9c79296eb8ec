import { Fragment, h } from "preact";
import { useState } from "preact/hooks";
import { ActionNotice } from "../../components/ActionNotice.js";
import { Checkbox } from "../../components/Checkbox.js";
import { FormDialog } from "../../components/FormDialog.js";
import { SelectField } from "../../components/SelectField.js";
import { TextField } from "../../components/TextField.js";
import { useDraft } from "../../hooks/useDraft.js";
import { useLive } from "../../hooks/useLive.js";
import { callAPI } from "../../lib/api.js";
import { showError, showToast } from "../../lib/toasts.js";
import { WorkerDialog } from "../profiles/WorkerDialog.js";
import { ParentList } from "./ParentList.js";
import { TaskFields } from "./TaskFields.js";
import { formatTaskValues, parseTaskValues } from "./taskValues.js";

const workspaceOptions = [
  { value: "scratch", label: "An empty directory" }, { value: "worktree", label: "A copy of a repository" },
  { value: "dir", label: "A directory, edited in place" },
];
const statusOptions = [{ value: "ready", label: "Ready" }, { value: "triage", label: "Triage" }, { value: "blocked", label: "Blocked" }];

/**
 * The form for a new task. It also offers the agent and the gateway that a first task needs.
 * @param {{board: string, isDispatching: boolean, onClose: () => void}} props
 */
export function NewTaskDialog({ board, isDispatching, onClose }) {
  const defaults = useLive("GET /boards/{board}/defaults", { board }).data;
  const { profiles = [], current = "" } = useLive("GET /profiles", {}).data ?? {};
  const gateway = profiles.find(({ name }) => name === current)?.gateway;
  const [isChoosingAgent, setIsChoosingAgent] = useState(false);
  const [draft, updateDraft, clearDraft] = useDraft(`new-task/${board}`, {
    ...formatTaskValues({ assignee: defaults && (defaults.assignee || current) }),
    workspace: "scratch", directory: defaults?.workdir ?? "", branch: "", image: "", snapshot: "", skills: "", status: "ready",
    created_by: "dashboard", parents: /** @type {import("./ParentList.js").Parent[]} */ ([]),
    startsGateway: gateway?.desired_state !== "stopped", lastAttempt: { json: "", key: "" },
  });
  const offersGateway = !isDispatching && gateway !== undefined && !gateway.alive;
  const assignee = profiles.find(({ name }) => name === draft.assignee);

  const onSubmit = async () => {
    const { workspace, directory, branch, image, snapshot } = draft;
    const task = {
      ...parseTaskValues(draft), status: /** @type {import("./tasks.js").Status} */ (draft.status), created_by: draft.created_by,
      workspace: workspace === "scratch" ? workspace : `${workspace}:${directory.trim()}`, parents: draft.parents.map(({ id }) => id),
      branch: (workspace === "worktree" && branch.trim()) || undefined, image: image.trim(), snapshot: snapshot.trim() || undefined,
      skills: draft.skills.split(",").map((skill) => skill.trim()).filter(Boolean),
    };
    // A retry of the same input has the same key, so after a lost response it finds the task that was created.
    const json = JSON.stringify(task);
    const key = json === draft.lastAttempt.json ? draft.lastAttempt.key : crypto.getRandomValues(new Uint32Array(4)).join("-");
    updateDraft({ lastAttempt: { json, key } });
    const { id } = await callAPI("POST /boards/{board}/tasks", { board }, { ...task, idempotency_key: key });
    showToast(`Created ${id}.`);
    if (offersGateway && draft.startsGateway) callAPI("POST /gateway/{verb}", { verb: "start" }).catch(showError);
    clearDraft();
  };
  /** @param {"workspace" | "directory" | "branch" | "image" | "snapshot" | "skills" | "status" | "created_by"} name */
  const bindField = (name) => ({ name, value: draft[name], onChange: (/** @type {string} */ text) => updateDraft({ [name]: text }) });
  const advancedFields = [
    h(TextField, { ...bindField("image"), label: "Image", mono: true, placeholder: "The profile's" }),
    h(TextField, { ...bindField("snapshot"), label: "Or a snapshot", mono: true, placeholder: "TASK:NAME" }),
    h(SelectField, { ...bindField("status"), label: "Initial status", options: statusOptions }),
    h(TextField, { ...bindField("skills"), label: "Skills", placeholder: "Separated by commas" }),
    h(TextField, { ...bindField("created_by"), label: "Author" }),
  ];
  return h(Fragment, null,
    h(FormDialog, { title: "New task", submitLabel: "Create", wide: true, disabled: !defaults || !gateway, onSubmit, onClose },
      h(TaskFields, { values: draft, onChange: updateDraft, profiles, advancedFields },
        h("div", { class: "field-grid" },
          h(SelectField, { ...bindField("workspace"), label: "Workspace", options: workspaceOptions }),
          draft.workspace !== "scratch" && h(TextField, {
            ...bindField("directory"), label: "Path on the server", mono: true, required: true, placeholder: "~/my-project",
          }),
          draft.workspace === "worktree" && h(TextField, { ...bindField("branch"), label: "Branch", mono: true, placeholder: "wt/ID" })),
        h("div", { class: "field" }, h("span", { class: "field-label" }, "Waits for"), h(ParentList, {
          board, parents: draft.parents, onAdd: (parent) => updateDraft({ parents: [...draft.parents, parent] }),
          onRemove: (id) => updateDraft({ parents: draft.parents.filter((parent) => parent.id !== id) }),
        }))),
      assignee && !assignee.has_worker && !draft.command.trim() && h(ActionNotice, {
        tone: "amber", label: "Choose an agent", onClick: () => setIsChoosingAgent(true),
      }, `The profile ${assignee.name} has no agent yet, so it runs only tasks with a command.`),
      offersGateway && h(Checkbox, {
        label: "Start the gateway, which runs ready tasks", name: "starts_gateway", checked: draft.startsGateway,
        onChange: (startsGateway) => updateDraft({ startsGateway }),
      })),
    isChoosingAgent && h(WorkerDialog, { profile: draft.assignee, onClose: () => setIsChoosingAgent(false) }));
}
