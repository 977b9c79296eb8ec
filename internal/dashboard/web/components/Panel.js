import { h } from "preact";

/** @param {{title?: Children, actions?: Children, padded?: boolean, children?: Children}} props */
export function Panel({ title, actions, padded, children }) {
  return h("section", { class: "panel" },
    (title || actions) && h("header", null, h("h2", null, title), actions),
    padded ? h("div", { class: "panel-body" }, children) : children);
}
