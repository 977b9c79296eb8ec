import { Fragment, h } from "preact";
import { SelectField } from "../../components/SelectField.js";
import { TextField } from "../../components/TextField.js";

/**
 * The fields of a task that can be edited. children precede the advanced options, and advancedFields are added to them.
 * @param {{
 *   values: import("./taskValues.js").TaskValues, onChange: (patch: Partial<import("./taskValues.js").TaskValues>) => void,
 *   profiles: Schema<"Profile">[], advancedFields?: Children, children?: Children,
 * }} props
 */
export function TaskFields({ values, onChange, profiles, advancedFields, children }) {
  /** @param {keyof typeof values} name */
  const bindField = (name) => ({ name, value: values[name], onChange: (/** @type {string} */ text) => onChange({ [name]: text }) });
  const assignees = new Set([...profiles.map(({ name }) => name), values.assignee, ""]);
  const options = [...assignees].map((name) => ({ value: name, label: name || "No one" }));
  return h(Fragment, null,
    h(TextField, { ...bindField("title"), label: "Title", required: true }),
    h(TextField, { ...bindField("body"), label: "Description", multiline: true, placeholder: "What the agent should do" }),
    h(TextField, {
      ...bindField("command"), label: "Command", multiline: true, rows: 1, mono: true,
      hint: "Optional. It runs in the task's sandbox instead of an agent, and its exit code decides the outcome.",
    }),
    h("div", { class: "field-grid" },
      h(SelectField, { ...bindField("assignee"), label: "Assignee", options }),
      h(TextField, { ...bindField("priority"), label: "Priority (higher runs first)", type: "number" })),
    children,
    h("details", { class: "more-options" },
      h("summary", null, "More options"),
      h("div", { class: "field-grid" },
        advancedFields,
        h(TextField, { ...bindField("max_runtime_seconds"), label: "Time limit of a run", placeholder: "Such as 30m" }),
        h(TextField, { ...bindField("max_retries"), label: "Failures that block it", type: "number", placeholder: "The default" }),
        h(TextField, { ...bindField("tenant"), label: "Tenant" }),
        h(TextField, { ...bindField("model"), label: "Model" }),
        h(TextField, { ...bindField("provider"), label: "Provider" }))));
}
