import { h } from "preact";
import { BoundedText } from "../../components/BoundedText.js";
import { Panel } from "../../components/Panel.js";
import { RelativeTime } from "../../components/RelativeTime.js";
import { Table } from "../../components/Table.js";

/** The server sends at most this many events. */
const maxEventCount = 200;

/** @param {Schema<"TaskEvent">} event */
const formatPayload = ({ payload }) =>
  Object.entries(payload ?? {}).map(([name, value]) => `${name}: ${typeof value === "string" ? value : JSON.stringify(value)}`).join(" · ");

/** @type {import("../../components/Table.js").Column<Schema<"TaskEvent">>[]} */
const columns = [
  { title: "When", class: "shrink", render: (event) => h(RelativeTime, { time: event.created_at }) },
  { title: "Event", class: "shrink", render: (event) => event.kind?.replaceAll("_", " ") },
  { title: "Details", class: "primary muted", render: (event) => h(BoundedText, { text: formatPayload(event), lineLimit: 2 }) },
];

/** @param {{events: Schema<"TaskEvent">[]}} props */
export function TaskEvents({ events }) {
  return h(Panel, { title: events.length >= maxEventCount && `The last ${maxEventCount} events; berth kanban show lists all` },
    h(Table, { columns, rows: events.toReversed(), getKey: (event) => event.id }));
}
