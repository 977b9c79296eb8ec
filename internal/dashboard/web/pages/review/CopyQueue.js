import { h } from "preact";
import { EmptyState } from "../../components/EmptyState.js";
import { Pager } from "../../components/Pager.js";
import { Panel } from "../../components/Panel.js";
import { RelativeTime } from "../../components/RelativeTime.js";
import { Resource } from "../../components/Resource.js";
import { StateBadge } from "../../components/StateBadge.js";
import { Table } from "../../components/Table.js";
import { useLive } from "../../hooks/useLive.js";
import { buildHref, updateParams, useLocation } from "../../lib/router.js";
import { CopyChanges } from "./CopyChanges.js";

/** Each running sandbox on the page is scanned for changes. */
const limit = 10;

/** @type {import("../../components/Table.js").Column<Schema<"Sandbox">>[]} */
const columns = [
  {
    title: "Sandbox", class: "primary",
    render: ({ task, mount }) => h("span", { class: "truncate" },
      h("a", { href: buildHref("sandbox", { task, mount, tab: "changes" }) }, task), " ", h("small", { title: mount }, mount)),
  },
  {
    title: "Changes", class: "shrink",
    render: ({ task, mount, state }) => (state === "running" ? h(CopyChanges, { task, mount }) : h(StateBadge, { state })),
  },
  { title: "Last used", class: "shrink optional", render: (sandbox) => h(RelativeTime, { time: sandbox.last_used }) },
];

/** The profile's sandboxes that have a copy of a project, the last used first. */
export function CopyQueue() {
  const offset = Number(useLocation().params.copy_offset) || 0;
  const state = useLive("GET /sandboxes", {});
  const copies = (state.data?.sandboxes ?? []).filter((sandbox) => sandbox.copied)
    .sort((first, second) => Date.parse(second.last_used) - Date.parse(first.last_used));
  const rows = copies.slice(offset, offset + limit);
  const renderCopies = () => [
    copies.length === 0
      ? h(EmptyState, { title: "No sandbox has a copy of a project", icon: "box" },
        h("p", null, "Run ", h("code", null, "berth run claude"), " in a project, and its changes appear here."))
      : h(Table, { columns, rows, getKey: ({ dir }) => dir }),
    h(Pager, { offset, limit, count: rows.length, total: copies.length, onChange: (next) => updateParams({ copy_offset: next || "" }) }),
  ];
  return h(Panel, { title: "Copies of projects" }, h(Resource, { state, render: renderCopies }));
}
