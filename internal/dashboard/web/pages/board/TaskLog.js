import { Fragment, h } from "preact";
import { AnsiText } from "../../components/AnsiText.js";
import { Resource } from "../../components/Resource.js";
import { SearchInput } from "../../components/SearchInput.js";
import { useLive } from "../../hooks/useLive.js";
import { updateParams, useLocation } from "../../lib/router.js";
import { LogPane } from "../logs/LogPane.js";

const tailLineCount = 15;

/**
 * What a task's workers have written, searched and paged on the server.
 * @param {{board: string, id: string, isTail?: boolean}} props With isTail, it shows only the last few lines.
 */
export function TaskLog({ board, id, isTail }) {
  const { log_search: search = "", log_before: beforeText } = useLocation().params;
  const before = Number(beforeText) || undefined;
  const query = isTail ? { lines: tailLineCount } : { search, before };
  const state = useLive("GET /boards/{board}/tasks/{id}/log/lines", { board, id, ...query });
  /** @param {Schema<"TaskLogPage">} page */
  const renderPage = (page) => h(LogPane, {
    page,
    onShowEarlier: !isTail && page.earlier_count > 0 ? () => updateParams({ log_before: page.lines[0].number }) : undefined,
    onShowNewest: before ? () => updateParams({ log_before: "" }) : undefined,
  },
  page.lines.length === 0 && h("span", { class: "muted" }, search ? "No line matches." : "No output yet."),
  page.lines.map(({ number, text }) =>
    h("div", { key: number, class: "log-line", "data-number": number }, h("span", null, h(AnsiText, { text })))));
  return h(Fragment, null,
    !isTail && h("div", { class: "toolbar" }, h(SearchInput, {
      label: "Search the whole log", value: search,
      onChange: (text) => updateParams({ log_search: text, log_before: "" }, { replace: true }),
    })),
    h(Resource, { state, render: renderPage }));
}
