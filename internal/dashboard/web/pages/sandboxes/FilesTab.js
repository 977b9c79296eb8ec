import { h } from "preact";
import { useEffect } from "preact/hooks";
import { Button } from "../../components/Button.js";
import { Panel } from "../../components/Panel.js";
import { Resource } from "../../components/Resource.js";
import { useLive } from "../../hooks/useLive.js";
import { formatBytes } from "../../lib/format.js";
import { buildPatchedHref, updateParams, useLocation } from "../../lib/router.js";
import { getAddress } from "./address.js";
import { DirectoryList } from "./DirectoryList.js";
import { downloadPath } from "./files.js";
import { FileView } from "./FileView.js";

/** @param {{sandbox: Schema<"Sandbox">}} props */
export function FilesTab({ sandbox }) {
  const { path = "", offset: offsetText } = useLocation().params;
  const offset = Number(offsetText) || 0;
  const address = getAddress(sandbox);
  const state = useLive("GET /sandboxes/{task}/files/stat", { ...address, path: path || "." });
  const file = state.data;
  useEffect(() => { // the default shell's directory may change, so the URL gets its path
    if (!path && file) updateParams({ path: file.path }, { replace: true });
  }, [path, file]);

  const names = path.split("/").filter(Boolean);
  const breadcrumbs = h("nav", { class: "path", "aria-label": "Path" }, ["/", ...names].map((name, index) => [
    index > 1 && h("span", { class: "muted" }, "/"),
    h("a", { href: buildPatchedHref({ path: `/${names.slice(0, index).join("/")}`, offset: "" }) }, name),
  ]));
  const isDirectory = file?.type === "directory";
  const actions = file && file.type !== "other" && [
    !isDirectory && h("small", null, formatBytes(file.size)),
    h(Button, { small: true, icon: "download", onClick: () => downloadPath(address, path, isDirectory) },
      isDirectory ? "Download as tar" : "Download"),
  ];
  /** @param {Schema<"FileInfo">} info */
  const renderContent = (info) => path && (isDirectory
    ? h(DirectoryList, { address, path, offset })
    : h(FileView, { address, file: { ...info, path }, offset }));
  return h(Panel, { title: breadcrumbs, actions }, h(Resource, { state, render: renderContent }));
}
