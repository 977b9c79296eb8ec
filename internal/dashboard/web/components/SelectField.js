import { h } from "preact";
import { Field } from "./Field.js";
import { Select } from "./Select.js";

/** @param {import("./Select.js").SelectProps & {hint?: Children}} props */
export function SelectField({ hint, ...props }) {
  return h(Field, { label: props.label, hint }, h(Select, props));
}
