import { h } from "preact";

/** @param {{label: string, checked: boolean, onChange: (checked: boolean) => void, name?: string, hideLabel?: boolean}} props */
export function Checkbox({ label, checked, onChange, name, hideLabel }) {
  /** @param {Event} event */
  const handleChange = (event) => onChange(/** @type {HTMLInputElement} */ (event.currentTarget).checked);
  return h("label", { class: "checkbox" },
    h("input", { type: "checkbox", name, checked, "aria-label": label, onChange: handleChange }), !hideLabel && label);
}
