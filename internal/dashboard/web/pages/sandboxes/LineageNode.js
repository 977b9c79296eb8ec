import { h } from "preact";
import { BoundedList } from "../../components/BoundedList.js";
import { Button } from "../../components/Button.js";
import { Icon } from "../../components/Icon.js";
import { RelativeTime } from "../../components/RelativeTime.js";
import { StateBadge } from "../../components/StateBadge.js";
import { formatBytes } from "../../lib/format.js";
import { buildSandboxHref, getAddress } from "./address.js";

const forksPerStep = 10;
const collator = new Intl.Collator("en", { numeric: true });

/** @type {(node: Schema<"Lineage">) => boolean} */
const containsSelected = (node) => Boolean(node.selected) || node.forks.some(containsSelected);

/**
 * A sandbox, with its snapshots below it, and each fork below the snapshot that it copied.
 * @param {{node: Schema<"Lineage">, onRequest: (request: import("./SnapshotsTab.js").SnapshotRequest) => void}} props
 * @returns {import("preact").VNode<any>}
 */
export function LineageNode({ node, onRequest }) {
  const owner = getAddress(node);
  const forksBySnapshot = Map.groupBy(node.forks, (fork) => node.snapshots.find(({ name }) => name === fork.origin_snapshot)?.name ?? "");
  /** @param {Schema<"Lineage">[]} forks */
  const renderForks = (forks) => h(BoundedList, {
    items: forks.toSorted((a, b) => {
      const selectedFirst = forks.length > forksPerStep ? Number(containsSelected(b)) - Number(containsSelected(a)) : 0;
      return selectedFirst || collator.compare(a.task, b.task);
    }),
    limit: forksPerStep, render: (fork) => h(LineageNode, { key: `${fork.task} ${fork.mount}`, node: fork, onRequest }),
  });
  /** @param {Schema<"Snapshot">} snapshot */
  const renderSnapshot = ({ name, size, created }) => {
    const forks = forksBySnapshot.get(name);
    /** @param {import("./SnapshotsTab.js").SnapshotRequest["action"]} action */
    const createHandler = (action) => () => onRequest({ action, owner, snapshot: name });
    return h("li", { key: name, "data-snapshot": name },
      h("div", { class: "tree-row" },
        h(Icon, { name: "camera" }), h("span", { class: "truncate" }, name),
        h("small", null, `${formatBytes(size)} · `, h(RelativeTime, { time: created })),
        h("div", { class: "row end" },
          node.selected && h(Button, { small: true, onClick: createHandler("restore") }, "Restore"),
          h(Button, { small: true, onClick: createHandler("fork") }, "Fork"),
          node.selected && h(Button, {
            small: true, variant: "danger", icon: "trash", title: `Delete ${name}`, onClick: createHandler("delete-snapshot"),
          }))),
      forks && h("ul", null, renderForks(forks)));
  };
  return h("li", { "data-task": node.task },
    h("div", { class: "tree-row", "aria-current": node.selected ? "true" : undefined },
      h(Icon, { name: "box" }), h("a", { class: "truncate name", href: buildSandboxHref(node, { tab: "snapshots" }) }, node.task),
      h(StateBadge, { state: node.state }), h("small", null, h(RelativeTime, { time: node.created }))),
    node.snapshots.length + node.forks.length > 0 && h("ul", null,
      h(BoundedList, { items: node.snapshots, limit: 20, fromEnd: true, render: renderSnapshot }),
      renderForks(forksBySnapshot.get("") ?? [])));
}
