import { h } from "preact";
import { useState } from "preact/hooks";
import { Button } from "../../components/Button.js";
import { EmptyState } from "../../components/EmptyState.js";
import { Icon } from "../../components/Icon.js";
import { Panel } from "../../components/Panel.js";
import { RelativeTime } from "../../components/RelativeTime.js";
import { Resource } from "../../components/Resource.js";
import { Table } from "../../components/Table.js";
import { useLive } from "../../hooks/useLive.js";
import { callAPI } from "../../lib/api.js";
import { showToast } from "../../lib/toasts.js";
import { getAddress } from "./address.js";

/** @typedef {Operations["GET /sandboxes/{task}/ports"]["result"]} PortList */
/** @typedef {Operations["POST /sandboxes/{task}/previews"]["result"]} Preview */

/** @param {{sandbox: Schema<"Sandbox">}} props */
export function PortsTab({ sandbox }) {
  const address = getAddress(sandbox);
  const state = useLive("GET /sandboxes/{task}/ports", address);
  const [previews, setPreviews] = useState(/** @type {Record<number, Preview | undefined>} */ ({}));
  /** @param {number} port */
  const createPreview = async (port) => {
    const preview = await callAPI("POST /sandboxes/{task}/previews", address, { port });
    setPreviews((current) => ({ ...current, [port]: preview }));
  };
  const revokePreviews = async () => {
    await callAPI("DELETE /sandboxes/{task}/previews", address);
    setPreviews({});
    showToast("Revoked every preview link of this sandbox.");
  };
  /** @param {number} port */
  const renderPreview = (port) => {
    const preview = previews[port];
    if (!preview) return h(Button, { small: true, onClick: () => createPreview(port) }, "Create link");
    return [
      h("small", { class: "optional" }, "Expires ", h(RelativeTime, { time: preview.expires })),
      h("a", { class: "button small primary", href: preview.url, target: "_blank", rel: "noopener noreferrer" },
        "Open", h(Icon, { name: "external" })),
    ];
  };
  /** @type {import("../../components/Table.js").Column<PortList["ports"][number]>[]} */
  const columns = [
    { title: "Port", class: "shrink", render: ({ port }) => h("strong", null, port) },
    { title: "Address", class: "shrink optional muted", render: (listener) => listener.address },
    { title: "Process", class: "primary", render: ({ command }) => h("code", { class: "truncate" }, command) },
    { title: "Preview", class: "numeric", render: ({ port }) => h("div", { class: "row end" }, renderPreview(port)) },
  ];
  /** @param {PortList} list */
  const renderPorts = ({ ports }) => (ports.length > 0
    ? h(Table, { columns, rows: ports, getKey: (listener) => `${listener.address} ${listener.port}` })
    : h(EmptyState, { title: "Nothing is listening", icon: "globe" }, "A server that starts in this sandbox appears here, for a preview."));
  return h(Panel, { title: "Listening ports", actions: h(Button, { small: true, onClick: revokePreviews }, "Revoke links") },
    h(Resource, { state, render: renderPorts }));
}
