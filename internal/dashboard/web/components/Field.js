import { h } from "preact";

/** @param {{label: string, hint?: Children, children?: Children}} props */
export function Field({ label, hint, children }) {
  return h("label", { class: "field" }, h("span", { class: "field-label" }, label), children, hint && h("small", null, hint));
}
