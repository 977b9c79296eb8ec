import { Fragment, h } from "preact";
import { BoundedList } from "../../components/BoundedList.js";
import { Notice } from "../../components/Notice.js";
import { DiffLine } from "./DiffLine.js";
import { LineNote } from "./LineNote.js";

const rowsPerStep = 500;
const maxQuoteLength = 200;

/**
 * The lines of one file's diff.
 * @param {{
 *   file: Schema<"ProjectChange">, rows: import("./patch.js").DiffRow[], isTruncated: boolean,
 *   noteEditor?: import("./LineNote.js").NoteEditor,
 * }} props
 */
export function FilePatch({ file, rows, isTruncated, noteEditor }) {
  /**
   * @param {import("./patch.js").DiffRow} row
   * @param {number} index
   */
  const renderRow = (row, index) => {
    const location = `${file.path}:${row.newNumber ?? `${row.oldNumber} (deleted)`}`;
    const quote = row.text.trim().slice(0, maxQuoteLength);
    const key = `${location} ${quote}`; // after a reload, a note stays only on the same text
    const note = noteEditor?.notes[key];
    const onAddNote = noteEditor && (() => noteEditor.setNote(key, note ?? { location, quote, text: "" }));
    return h(Fragment, { key: index },
      h(DiffLine, { row, onAddNote }), note && h(LineNote, { note, onChange: (changed) => noteEditor?.setNote(key, changed) }));
  };
  const emptyText = file.binary ? "A binary file, which is not shown." : file.status === "added" || file.status === "deleted"
    ? "An empty file." : "The content is unchanged.";
  return h(Fragment, null,
    isTruncated && h(Notice, { tone: "amber" }, "Only the first 2 MiB of this diff can be shown. Download the patch for all of it."),
    rows.length > 0 ? h(BoundedList, { items: rows, limit: rowsPerStep, render: renderRow }) : h("p", { class: "diff-empty" }, emptyText));
}
