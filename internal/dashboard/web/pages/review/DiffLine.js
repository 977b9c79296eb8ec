import { Fragment, h } from "preact";
import { useState } from "preact/hooks";
import { Button } from "../../components/Button.js";
import { formatCount } from "../../lib/format.js";
import { LiteralText } from "./LiteralText.js";

const charactersPerStep = 5000;

/**
 * A row of a diff. With onAddNote, its line numbers are a button that starts a note.
 * @param {{row: import("./patch.js").DiffRow, onAddNote?: () => void}} props
 */
export function DiffLine({ row, onAddNote }) {
  const [characterLimit, setCharacterLimit] = useState(charactersPerStep);
  const text = row.text.slice(0, characterLimit);
  const hiddenCount = row.text.length - text.length;
  const [start, end] = row.changedRange ?? [0, 0];
  const lineNumber = row.newNumber ?? row.oldNumber;
  const numbers = h(Fragment, null, h("span", null, row.oldNumber), h("span", null, row.newNumber));
  return h("div", { class: "diff-line", "data-kind": row.kind },
    onAddNote && lineNumber
      ? h("button", { class: "gutter", "aria-label": `Comment on line ${lineNumber}`, onClick: onAddNote }, numbers)
      : h("span", { class: "gutter" }, numbers),
    h("code", null,
      h(LiteralText, { text: text.slice(0, start) }),
      end > start && h("mark", null, h(LiteralText, { text: text.slice(start, end) })),
      h(LiteralText, { text: text.slice(end) }),
      hiddenCount > 0 && h(Button, { small: true, repeatable: true, onClick: () => setCharacterLimit(characterLimit * 4) },
        `Show more of this line (${formatCount(hiddenCount, "character")} hidden)`)));
}
