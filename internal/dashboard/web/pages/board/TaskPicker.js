import { h } from "preact";
import { useId, useState } from "preact/hooks";
import { StateBadge } from "../../components/StateBadge.js";
import { useRequest } from "../../hooks/useRequest.js";
import { callAPI } from "../../lib/api.js";

const maxMatches = 6;

/**
 * A combobox that searches a board's tasks on the server.
 * @param {{board: string, label: string, excludedIDs: string[], onPick: (task: Schema<"GraphNode">) => void}} props
 */
export function TaskPicker({ board, label, excludedIDs, onPick }) {
  const listID = useId();
  const [search, setSearch] = useState("");
  const [activeIndex, setActiveIndex] = useState(0);
  const { data, error } = useRequest(async (signal) => {
    const query = { board, search, sort: "created-desc", limit: maxMatches + excludedIDs.length };
    return search.trim() ? callAPI("GET /boards/{board}/tasks", query, undefined, signal) : undefined;
  }, [board, search]);
  const matches = (data?.tasks ?? []).filter(({ id }) => !excludedIDs.includes(id)).slice(0, maxMatches);
  /** @param {string} text */
  const updateSearch = (text) => {
    setSearch(text);
    setActiveIndex(0);
  };
  /** @param {Schema<"Task">} task */
  const pickTask = ({ id, title, status }) => {
    updateSearch("");
    onPick({ id, title: title ?? "", status: status ?? "ready" });
  };
  /** @param {KeyboardEvent} event */
  const onKeyDown = (event) => {
    if (!search || !["Enter", "Escape", "ArrowDown", "ArrowUp"].includes(event.key)) return;
    event.preventDefault(); // or Enter would submit a form, and Escape close its dialog
    if (event.key === "Escape") updateSearch("");
    else if (matches.length === 0) return;
    else if (event.key === "Enter") pickTask(matches[activeIndex] ?? matches[0]);
    else setActiveIndex((activeIndex + (event.key === "ArrowDown" ? 1 : matches.length - 1)) % matches.length);
  };
  return h("div", { class: "task-picker" },
    h("input", {
      name: "parent_search", value: search, placeholder: label, autocomplete: "off", onKeyDown,
      onInput: (event) => updateSearch(/** @type {HTMLInputElement} */ (event.currentTarget).value),
      role: "combobox", "aria-label": label, "aria-controls": listID, "aria-expanded": matches.length > 0,
      "aria-activedescendant": matches.length > 0 ? `${listID}-${activeIndex}` : undefined,
    }),
    search.trim() && h("div", { id: listID, role: "listbox" },
      matches.map((task, index) => h("div", {
        key: task.id, id: `${listID}-${index}`, class: "task-row", role: "option", "aria-selected": index === activeIndex,
        onClick: () => pickTask(task),
      },
      h("span", { class: "truncate" }, task.title), h("code", { class: "muted" }, task.id), h(StateBadge, { state: task.status ?? "" }))),
      matches.length === 0 && h("p", { class: "task-row muted" }, error?.message ?? (data ? "No task matches." : "Searching…"))));
}
