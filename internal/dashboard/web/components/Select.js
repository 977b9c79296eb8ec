import { h } from "preact";

/**
 * @typedef {{
 *   label: string, value: string, options: {value: string, label: string}[], onChange: (value: string) => void, name?: string,
 * }} SelectProps
 */

/**
 * A select whose label only assistive technology shows.
 * @param {SelectProps} props
 */
export function Select({ label, name, value, options, onChange }) {
  /** @param {Event} event */
  const handleChange = (event) => onChange(/** @type {HTMLSelectElement} */ (event.currentTarget).value);
  return h("select", { name, value, "aria-label": label, onChange: handleChange },
    options.map((option) => h("option", { key: option.value, value: option.value }, option.label)));
}
