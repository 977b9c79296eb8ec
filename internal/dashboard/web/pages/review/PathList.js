import { h } from "preact";
import { BoundedList } from "../../components/BoundedList.js";
import { buildPatchedHref } from "../../lib/router.js";
import { LiteralText } from "./LiteralText.js";

/**
 * Links to files of the diff, each with the reason why it is listed.
 * @param {{entries: {path: string, reason?: string}[], onNavigate?: () => void}} props
 */
export function PathList({ entries, onNavigate }) {
  /** @param {{path: string, reason?: string}} entry */
  const renderEntry = ({ path, reason }) => h("div", { key: path },
    h("a", { class: "mono", href: buildPatchedHref({ file: path, file_filter: "" }), onClick: onNavigate }, h(LiteralText, { text: path })),
    reason && h("span", { class: "muted" }, ` ${reason}`));
  return h("div", { class: "path-list" }, h(BoundedList, { items: entries, limit: 8, render: renderEntry }));
}
