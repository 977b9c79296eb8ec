import { h } from "preact";
import { Checkbox } from "../../components/Checkbox.js";
import { RelativeTime } from "../../components/RelativeTime.js";
import { StateBadge } from "../../components/StateBadge.js";
import { Table } from "../../components/Table.js";
import { updateParams } from "../../lib/router.js";
import { buildSandboxHref } from "./address.js";
import { LabelChips } from "./LabelChips.js";

/** @param {Schema<"Sandbox">} sandbox */
function describeSource({ mount, copied, origin, expires_at: expiresAt }) {
  const parts = [mount && `${copied ? "Copy of" : "Mounts"} ${mount}`, origin && `Fork of ${origin.task}`].filter(Boolean);
  if (parts.length === 0 && !expiresAt) return null;
  return h("small", { class: "truncate" }, parts.join(" · "),
    expiresAt && [parts.length > 0 && " · ", "Expires ", h(RelativeTime, { time: expiresAt })]);
}

/**
 * @param {{sandboxes: Schema<"Sandbox">[], selected: string}} props selected is "all", or the sandboxes' names with commas between.
 */
export function SandboxTable({ sandboxes, selected }) {
  const pageNames = sandboxes.filter((sandbox) => !sandbox.private).map(({ name }) => name);
  const selectedNames = new Set(selected === "all" ? pageNames : selected.split(",").filter(Boolean));
  /** @type {(label: string, names: string[]) => Children} */
  const renderCheckbox = (label, names) => h(Checkbox, {
    label, hideLabel: true, checked: names.length > 0 && names.every((name) => selectedNames.has(name)),
    onChange: (isChecked) => {
      const next = isChecked ? selectedNames.union(new Set(names)) : selectedNames.difference(new Set(names));
      updateParams({ selected: [...next].join(",") }, { replace: true });
    },
  });
  /** @type {import("../../components/Table.js").Column<Schema<"Sandbox">>[]} */
  const columns = [
    {
      title: renderCheckbox("Select this page", pageNames), class: "shrink select",
      render: (sandbox) => !sandbox.private && renderCheckbox(`Select ${sandbox.task}`, [sandbox.name]),
    },
    {
      title: "Task", class: "primary",
      render: (sandbox) => [
        sandbox.private || sandbox.state === "removed"
          ? h("strong", { class: "truncate" }, sandbox.task, sandbox.private && " (private)")
          : h("a", { class: "truncate name", href: buildSandboxHref(sandbox) }, sandbox.task),
        describeSource(sandbox),
      ],
    },
    {
      title: "Labels", class: "shrink optional",
      render: ({ labels }) => h("div", { class: "chips" }, h(LabelChips, { labels, limit: 2 })),
    },
    { title: "State", class: "shrink", render: ({ state }) => h(StateBadge, { state }) },
    {
      title: "Runs on", class: "shrink optional muted",
      render: ({ backend, image }) => h("span", { class: "truncate image-name", title: image }, backend, image && ` · ${image}`),
    },
    { title: "Last used", class: "numeric optional muted", render: (sandbox) => h(RelativeTime, { time: sandbox.last_used }) },
  ];
  return h(Table, { columns, rows: sandboxes, getKey: ({ name }) => name });
}
