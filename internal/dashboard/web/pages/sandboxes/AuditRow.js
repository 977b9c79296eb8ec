import { h } from "preact";
import { useState } from "preact/hooks";
import { AnsiText } from "../../components/AnsiText.js";
import { DescriptionList } from "../../components/DescriptionList.js";
import { Icon } from "../../components/Icon.js";
import { RelativeTime } from "../../components/RelativeTime.js";
import { formatDuration } from "../../lib/format.js";

/** @type {Record<string, import("../../components/Icon.js").IconName | undefined>} */
const kindIcons = { command: "terminal", file: "file", network: "globe" };

/**
 * Shows control characters as symbols, since a command could otherwise hide a part of itself from its reader.
 * @param {string} text
 */
// oxlint-disable-next-line no-control-regex
const revealControls = (text) => text.replace(/[\x00-\x08\x0b-\x1f]/g, (match) => String.fromCharCode(0x2400 + match.charCodeAt(0)));

/**
 * One line of the audit trail, which expands to the whole event.
 * @param {{event: Schema<"AuditEvent">}} props
 */
export function AuditRow({ event }) {
  const [isOpen, setIsOpen] = useState(false);
  const { kind, action, detail, error, exit_code: exitCode, duration_ms: durationMs } = event;
  const subject = revealControls(event.subject ?? "");
  const lines = subject.trim().split("\n");
  const failure = error ? "error" : exitCode ? `exit ${exitCode}` : "";
  /** @param {Event} toggle */
  const onToggle = (toggle) => setIsOpen(/** @type {HTMLDetailsElement} */ (toggle.currentTarget).open);
  return h("details", { class: "audit-row", onToggle },
    h("summary", null,
      h("span", { class: "audit-action", "data-tone": action === "refuse" ? "amber" : "neutral" },
        h(Icon, { name: kindIcons[kind] ?? "box" }), action ?? kind),
      h("code", { class: "truncate" }, lines[0].slice(0, 300) || h("span", { class: "muted" }, detail)),
      lines.length > 1 && h("span", { class: "chip" }, `${lines.length} lines`),
      failure && h("span", { class: "failure" }, failure),
      h("small", null, h(RelativeTime, { time: event.time }))),
    isOpen && h("div", { class: "stack" },
      subject && h("pre", { class: "log", tabIndex: 0 }, subject),
      h(DescriptionList, {
        rows: [
          ["Time", new Date(event.time).toLocaleString()], ["Detail", detail], ["Exit code", exitCode],
          ["Duration", durationMs ? (durationMs < 1000 ? `${durationMs} ms` : formatDuration(durationMs / 1000)) : ""],
          ["Error", error && h(AnsiText, { text: error })],
        ],
      })));
}
