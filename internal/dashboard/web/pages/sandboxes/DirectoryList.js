import { h } from "preact";
import { Button } from "../../components/Button.js";
import { EmptyState } from "../../components/EmptyState.js";
import { Icon } from "../../components/Icon.js";
import { Pager } from "../../components/Pager.js";
import { RelativeTime } from "../../components/RelativeTime.js";
import { Resource } from "../../components/Resource.js";
import { Table } from "../../components/Table.js";
import { useLive } from "../../hooks/useLive.js";
import { formatBytes } from "../../lib/format.js";
import { buildPatchedHref, updateParams } from "../../lib/router.js";
import { downloadPath } from "./files.js";

const pageSize = 200;
const typeIcons = /** @type {const} */ ({ directory: "directory", symlink: "external", file: "file", other: "file" });

/** @param {{address: SandboxAddress, path: string, offset: number}} props */
export function DirectoryList({ address, path, offset }) {
  const state = useLive("GET /sandboxes/{task}/files/list", { ...address, path, offset, limit: pageSize });
  /** @param {Schema<"FileInfo">} entry */
  const getPath = (entry) => `${path.replace(/\/$/, "")}/${entry.path}`;
  /** @type {import("../../components/Table.js").Column<Schema<"FileInfo">>[]} */
  const columns = [
    {
      title: "Name", class: "primary",
      render: (entry) => h("a",
        { class: "file-name", "data-type": entry.type, href: buildPatchedHref({ path: getPath(entry), offset: "" }) },
        h(Icon, { name: typeIcons[entry.type] }), h("span", { class: "truncate" }, entry.path)),
    },
    { title: "Size", class: "numeric muted", render: ({ type, size }) => type === "file" && formatBytes(size) },
    { title: "Mode", class: "numeric muted optional", render: ({ mode }) => mode },
    { title: "Modified", class: "numeric muted optional", render: ({ modified }) => h(RelativeTime, { time: modified }) },
    {
      title: "", class: "shrink",
      render: (entry) => ["file", "directory"].includes(entry.type) && h(Button, {
        small: true, variant: "quiet", icon: "download", title: `Download ${entry.path}`,
        onClick: () => downloadPath(address, getPath(entry), entry.type === "directory"),
      }),
    },
  ];
  /** @param {Schema<"FileList">} list */
  const renderList = ({ entries, total }) => {
    if (total === 0) return h(EmptyState, { title: "This directory is empty", icon: "directory" });
    // The server pages by name, so only a complete list can have its directories first.
    const rows = total > pageSize ? entries : entries.toSorted((a, b) => Number(b.type === "directory") - Number(a.type === "directory"));
    return [
      h("div", { class: "compact" }, h(Table, { columns, rows, getKey: (entry) => entry.path })),
      h(Pager, { offset, limit: pageSize, count: entries.length, total, onChange: (next) => updateParams({ offset: next || "" }) }),
    ];
  };
  return h(Resource, { state, render: renderList });
}
