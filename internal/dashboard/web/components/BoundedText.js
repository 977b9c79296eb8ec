import { h } from "preact";
import { useState } from "preact/hooks";
import { formatCount } from "../lib/format.js";
import { AnsiText } from "./AnsiText.js";
import { Button } from "./Button.js";

const linesPerStep = 1000;
/** Bounds text that has few newlines. */
const charactersPerLine = 250;

/**
 * Shows the first lineLimit lines of text, with its colors, and more on request.
 * @param {{text: string, lineLimit?: number, mono?: boolean}} props
 */
export function BoundedText({ text, lineLimit = 20, mono }) {
  const [shownLineCount, setShownLineCount] = useState(lineLimit);
  const trimmed = text.trimEnd();
  const shown = trimmed.slice(0, shownLineCount * charactersPerLine).split("\n", shownLineCount).join("\n");
  const hiddenCount = trimmed.slice(shown.length + 1).split("\n").length;
  return h("div", { class: "bounded-text" },
    h("div", { class: mono ? "mono" : undefined }, h(AnsiText, { text: shown })),
    shown.length < trimmed.length && h(Button, { small: true, onClick: () => setShownLineCount(shownLineCount + linesPerStep) },
      `Show more (${formatCount(hiddenCount, "line")} hidden)`));
}
