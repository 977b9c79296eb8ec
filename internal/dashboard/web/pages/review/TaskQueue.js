import { h } from "preact";
import { Badge } from "../../components/Badge.js";
import { EmptyState } from "../../components/EmptyState.js";
import { Pager } from "../../components/Pager.js";
import { Panel } from "../../components/Panel.js";
import { RelativeTime } from "../../components/RelativeTime.js";
import { Resource } from "../../components/Resource.js";
import { Table } from "../../components/Table.js";
import { useLive } from "../../hooks/useLive.js";
import { buildHref, updateParams, useLocation } from "../../lib/router.js";

const limit = 20;

/** @type {import("../../components/Table.js").Column<Schema<"QueuedReview">>[]} */
const columns = [
  {
    title: "Task", class: "primary",
    render: ({ board, card }) => h("a", { class: "truncate", href: buildHref("review", { board, task: card.id }) }, card.title),
  },
  { title: "Branch", class: "shrink optional", render: ({ card }) => card.branch && h("span", { class: "chip mono" }, card.branch) },
  { title: "Board", class: "shrink optional", render: ({ board }) => board },
  {
    title: "Status", class: "shrink",
    render: ({ card }) => (card.status === "done" ? h(Badge, { tone: "blue", label: "not merged" })
      : h(Badge, { tone: "purple", label: card.assignee ? `review by ${card.assignee}` : "review" })),
  },
  { title: "Last run", class: "shrink optional", render: ({ card }) => h(RelativeTime, { time: card.time }) },
];

/** The tasks of all boards that are in review, or done and not merged. */
export function TaskQueue() {
  const offset = Number(useLocation().params.offset) || 0;
  const state = useLive("GET /reviews", { offset, limit });
  /** @param {Schema<"ReviewQueue">} queue */
  const renderQueue = ({ tasks, count }) => [
    count === 0
      ? h(EmptyState, { title: "No task awaits review", icon: "check" },
        "A task appears here when its worker asks for a review, or when it is done and its branch is not merged.")
      : h(Table, { columns, rows: tasks, getKey: ({ board, card }) => `${board}/${card.id}` }),
    h(Pager, { offset, limit, count: tasks.length, total: count, onChange: (next) => updateParams({ offset: next || "" }) }),
  ];
  const count = state.data?.count ?? 0;
  return h(Panel, { title: ["Tasks", count > 0 && h("span", { class: "count" }, count.toLocaleString("en"))] },
    h(Resource, { state, render: renderQueue }));
}
