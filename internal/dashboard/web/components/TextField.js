import { h } from "preact";
import { useId } from "preact/hooks";
import { Field } from "./Field.js";

/**
 * @param {{
 *   label: string, value: string, onChange: (value: string) => void, name?: string, hint?: Children, multiline?: boolean, rows?: number,
 *   mono?: boolean, required?: boolean, placeholder?: string, type?: string, autocomplete?: string, suggestions?: string[],
 * }} props
 */
export function TextField({ label, hint, onChange, multiline, rows = 3, mono, type, autocomplete = "off", suggestions, ...attributes }) {
  const listID = useId();
  /** @param {Event} event */
  const onInput = (event) => onChange(/** @type {HTMLInputElement} */ (event.currentTarget).value);
  const shared = { ...attributes, onInput, autocomplete, class: mono ? "mono" : undefined, spellcheck: mono ? false : undefined };
  return h(Field, { label, hint },
    multiline ? h("textarea", { ...shared, rows }) : h("input", { ...shared, type, list: suggestions && listID }),
    suggestions && h("datalist", { id: listID }, suggestions.map((value) => h("option", { key: value, value }))));
}
