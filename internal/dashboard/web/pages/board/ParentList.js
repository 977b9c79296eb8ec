import { h } from "preact";
import { BoundedList } from "../../components/BoundedList.js";
import { Button } from "../../components/Button.js";
import { StateBadge } from "../../components/StateBadge.js";
import { showError } from "../../lib/toasts.js";
import { TaskPicker } from "./TaskPicker.js";

/** @typedef {Pick<Schema<"GraphNode">, "id"> & Partial<Schema<"GraphNode">>} Parent */

/**
 * The tasks that a task waits for, each with a button that removes it, and a search that adds one.
 * @param {{
 *   board: string, childID?: string, parents: Parent[], onAdd: (parent: Parent) => unknown, onRemove: (id: string) => unknown,
 * }} props
 */
export function ParentList({ board, childID = "", parents, onAdd, onRemove }) {
  /** @param {Parent} parent */
  const renderParent = ({ id, title, status }) => h("div", { key: id, class: "task-row" },
    h("span", { class: "truncate" }, title), h("code", { class: "muted" }, id), status && h(StateBadge, { state: status }),
    h(Button, { variant: "quiet", small: true, icon: "close", title: `Stop waiting for ${title ?? id}`, onClick: () => onRemove(id) }));
  return h("div", { class: "parent-list" },
    h(BoundedList, { items: parents, limit: 20, render: renderParent }),
    h(TaskPicker, {
      board, label: "Search for a task to wait for", excludedIDs: [childID, ...parents.map(({ id }) => id)],
      onPick: (parent) => Promise.resolve(onAdd(parent)).catch(showError),
    }));
}
