import { h } from "preact";
import { useState } from "preact/hooks";
import { Button } from "../../components/Button.js";
import { Checkbox } from "../../components/Checkbox.js";
import { EmptyState } from "../../components/EmptyState.js";
import { Page } from "../../components/Page.js";
import { Resource } from "../../components/Resource.js";
import { SearchInput } from "../../components/SearchInput.js";
import { Select } from "../../components/Select.js";
import { useLive } from "../../hooks/useLive.js";
import { navigate, updateParams, useLocation } from "../../lib/router.js";
import { cardsPerPage } from "./BoardColumn.js";
import { BoardColumns } from "./BoardColumns.js";
import { NewTaskDialog } from "./NewTaskDialog.js";
import { SetupNotices } from "./SetupNotices.js";
import { statuses } from "./tasks.js";

/**
 * Changes a filter, and returns every column to its first page.
 * @param {import("../../lib/router.js").ParamsPatch} patch
 */
const setFilter = (patch) =>
  updateParams({ ...patch, ...Object.fromEntries(Object.keys(statuses).map((status) => [`${status}_offset`, ""])) }, { replace: true });

/** @param {{board: string, boardNames: string[]}} props */
export function BoardView({ board, boardNames }) {
  const { search = "", assignee = "", archived } = useLocation().params;
  const state = useLive("GET /boards/{board}/cards", { board, search, assignee, limit: cardsPerPage });
  const profileNames = useLive("GET /profiles", {}).data?.profiles.map(({ name }) => name) ?? [];
  const [isCreating, setIsCreating] = useState(false);
  const openDialog = () => setIsCreating(true);
  const boardOptions = [...new Set([...boardNames, board])].map((name) => ({ value: name, label: name }));
  const assigneeOptions = [...new Set(["", ...profileNames, assignee, "none"])]
    .map((name) => ({ value: name, label: name === "none" ? "Unassigned" : name || "All assignees" }));

  /** @param {Schema<"CardBoard">} data */
  const renderColumns = ({ columns }) => {
    if (archived || columns.some(({ count }) => count > 0)) return h(BoardColumns, { board, columns, showsArchived: Boolean(archived) });
    if (search || assignee) return h(EmptyState, { title: "No task matches", icon: "search" });
    return h(EmptyState, { title: "The board is empty", icon: "board" },
      h("p", null, "Add a task, and an agent or a command does it in a sandbox of its own. You review the result here."),
      h(Button, { variant: "primary", icon: "plus", onClick: openDialog }, "Create the first task"));
  };
  return h(Page, {
    title: "Board", fill: true,
    badge: boardOptions.length > 1 && h(Select, {
      label: "Board", name: "board", value: board, options: boardOptions, onChange: (name) => navigate("board", { board: name }),
    }),
    actions: h(Button, { variant: "primary", icon: "plus", shortcut: "n", onClick: openDialog }, "New task"),
  },
  h("div", { class: "toolbar" },
    h(SearchInput, { label: "Search all tasks", value: search, onChange: (text) => setFilter({ search: text }) }),
    h(Select, {
      label: "Assignee", name: "assignee_filter", value: assignee, options: assigneeOptions,
      onChange: (name) => setFilter({ assignee: name }),
    }),
    h(Checkbox, { label: "Archived", checked: Boolean(archived), onChange: (isChecked) => setFilter({ archived: isChecked ? 1 : "" }) })),
  h(SetupNotices, { board, cards: state.data?.columns.flatMap(({ cards }) => cards) ?? [] }),
  h(Resource, { state, render: renderColumns }),
  isCreating && h(NewTaskDialog, { board, isDispatching: state.data?.dispatching ?? true, onClose: () => setIsCreating(false) }));
}
