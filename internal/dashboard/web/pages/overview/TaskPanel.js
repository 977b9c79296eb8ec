import { h } from "preact";
import { Panel } from "../../components/Panel.js";
import { RelativeTime } from "../../components/RelativeTime.js";
import { useLive } from "../../hooks/useLive.js";
import { buildHref } from "../../lib/router.js";

const limit = 6;

/**
 * The first tasks of a status. It renders nothing if there are none.
 * @param {{board: string, status: "running" | "blocked", title: string}} props
 */
export function TaskPanel({ board, status, title }) {
  const { data } = useLive("GET /boards/{board}/tasks", { board, status, limit });
  if (!data?.tasks.length) return null;
  return h(Panel, {
    title: [title, h("span", { class: "count" }, data.tasks.length, data.next_offset && "+")],
    actions: h("a", { href: buildHref("board", { board }) }, "Board"),
  }, data.tasks.map((task) => h("a", { key: task.id, class: "list-row", href: buildHref("board", { board, task: task.id }) },
    h("div", { class: "list-text" },
      h("span", { class: "truncate" }, task.title),
      h("small", { class: "truncate" }, (status === "blocked" && (task.block_reason ?? task.last_failure_error)) || task.assignee)),
    status === "running" && h("small", null, h(RelativeTime, { time: task.started_at })))));
}
