import { h } from "preact";
import { Icon } from "../../components/Icon.js";
import { Panel } from "../../components/Panel.js";
import { RelativeTime } from "../../components/RelativeTime.js";
import { useLive } from "../../hooks/useLive.js";
import { buildHref } from "../../lib/router.js";
import { CopyRow } from "./CopyRow.js";

const maxTasks = 6;
const maxCopies = 12;

/** The tasks and the copies of projects whose work nobody has accepted yet. */
export function ReviewPanel() {
  const queue = useLive("GET /reviews", { limit: maxTasks }).data;
  const copies = useLive("GET /search/sandboxes", { copied: true, limit: maxCopies }).data?.sandboxes.filter((copy) => !copy.private) ?? [];
  const isRunning = (/** @type {Schema<"Sandbox">} */ copy) => Number(copy.state === "running");
  const hiddenCount = queue ? queue.count - queue.tasks.length : 0;
  return h(Panel, { title: "Awaiting review", actions: h("a", { href: buildHref("review") }, "Show all") },
    h("div", { class: "review-list" },
      queue?.tasks.map(({ board, card }) =>
        h("a", { key: `${board}/${card.id}`, class: "list-row", href: buildHref("review", { board, task: card.id }) },
          h(Icon, { name: "merge" }),
          h("div", { class: "list-text" },
            h("span", { class: "truncate" }, card.title),
            h("small", { class: "truncate" }, card.status === "done" ? "Task · done, not merged" : "Task · in review")),
          h("small", null, h(RelativeTime, { time: card.time })))),
      hiddenCount > 0 && h("a", { class: "list-row muted", href: buildHref("review") }, `${hiddenCount.toLocaleString("en")} more tasks`),
      copies.toSorted((a, b) => isRunning(b) - isRunning(a) || a.name.localeCompare(b.name))
        .map((sandbox) => h(CopyRow, { key: sandbox.name, sandbox })),
      h("p", { class: "panel-note" }, "Nothing yet. An agent's changes to a project appear here, as do finished tasks.")));
}
