import { Fragment, h } from "preact";
import { useMemo } from "preact/hooks";
import { parseAnsi } from "../lib/ansi.js";

/**
 * Renders terminal output as text in styled spans.
 * @param {{text: string}} props
 */
export function AnsiText({ text }) {
  return useMemo(() => h(Fragment, null, parseAnsi(text).map((span) => h("span", { style: span.style }, span.text))), [text]);
}
