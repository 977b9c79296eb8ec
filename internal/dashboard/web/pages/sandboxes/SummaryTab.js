import { Fragment, h } from "preact";
import { useState } from "preact/hooks";
import { Button } from "../../components/Button.js";
import { DescriptionList } from "../../components/DescriptionList.js";
import { Panel } from "../../components/Panel.js";
import { RelativeTime } from "../../components/RelativeTime.js";
import { Resource } from "../../components/Resource.js";
import { useLive } from "../../hooks/useLive.js";
import { formatBytes } from "../../lib/format.js";
import { buildSandboxHref, getAddress } from "./address.js";
import { AuditRow } from "./AuditRow.js";
import { LabelChips } from "./LabelChips.js";
import { MetadataDialog } from "./MetadataDialog.js";
import { UsageCharts } from "./UsageCharts.js";

/** @param {{sandbox: Schema<"Sandbox">}} props */
export function SummaryTab({ sandbox }) {
  const [isEditing, setIsEditing] = useState(false);
  const audit = useLive("GET /sandboxes/{task}/search/audit", { ...getAddress(sandbox), limit: 8 });
  const disk = useLive("GET /sandboxes/{task}/disk", getAddress(sandbox)).data;
  const { origin, labels } = sandbox;
  /** @param {Schema<"AuditPage">} page */
  const renderEvents = ({ events }) => events.map((event) => h(AuditRow, { key: event.time + event.action, event }));
  const editButton = h(Button, { small: true, icon: "edit", onClick: () => setIsEditing(true) }, "Labels and expiry");
  return h(Fragment, null,
    h(UsageCharts, { sandbox }),
    h("div", { class: "two-columns" },
      h(Panel, { title: "Recent activity", actions: h("a", { href: buildSandboxHref(sandbox, { tab: "audit" }) }, "Show all") },
        h(Resource, { state: audit, render: renderEvents })),
      h(Panel, { title: "Details", padded: true, actions: editButton }, h(DescriptionList, {
        rows: [
          ["Labels", labels && h("div", { class: "row" }, h(LabelChips, { labels }))],
          [sandbox.copied ? "Copy of" : "Mounts", sandbox.mount],
          ["Fork of", origin && [h("a", { href: buildSandboxHref(origin) }, origin.task), origin.snapshot && ` at ${origin.snapshot}`]],
          ["Backend", sandbox.backend],
          ["Image", sandbox.image],
          ["Network", sandbox.network],
          ["Volumes", sandbox.volumes?.join("\n")],
          ["Disk", disk ? formatBytes(disk.bytes) : "–"],
          ["Created", h(RelativeTime, { time: sandbox.created })],
          ["Last used", h(RelativeTime, { time: sandbox.last_used })],
          [sandbox.on_expiry === "pause" ? "Pauses" : "Expires", sandbox.expires_at && h(RelativeTime, { time: sandbox.expires_at })],
          ["Host directory", h("code", null, sandbox.dir)],
        ],
      }))),
    isEditing && h(MetadataDialog, { sandbox, onClose: () => setIsEditing(false) }));
}
