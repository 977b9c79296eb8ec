import { h } from "preact";
import { Icon } from "./Icon.js";

/** @param {{title: string, icon?: import("./Icon.js").IconName, children?: Children}} props */
export function EmptyState({ title, icon, children }) {
  return h("div", { class: "empty-state" },
    icon && h("span", { class: "empty-icon" }, h(Icon, { name: icon })), h("h2", null, title), children && h("div", null, children));
}
