import { h } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { Button } from "../../components/Button.js";

/**
 * A reviewer's comment on a line of a diff. location is PATH:LINE, and quote is the line's text.
 * @typedef {{location: string, quote: string, text: string}} Note
 */

/**
 * The notes of a review by a key of their line, and a function that sets or deletes one.
 * @typedef {{notes: Record<string, Note | undefined>, setNote: (key: string, note?: Note) => void}} NoteEditor
 */

/** @param {{note: Note, onChange: (note?: Note) => void}} props */
export function LineNote({ note, onChange }) {
  const inputRef = useRef(/** @type {HTMLTextAreaElement | null} */ (null));
  useLayoutEffect(() => {
    if (!note.text) inputRef.current?.focus({ preventScroll: true });
  }, []);
  return h("div", { class: "line-note" },
    h("textarea", {
      ref: inputRef, rows: 1, value: note.text, "aria-label": `Comment on ${note.location}`,
      placeholder: "What should change here? It is sent when you request changes.",
      onInput: () => onChange({ ...note, text: inputRef.current?.value ?? "" }),
    }),
    h(Button, { variant: "quiet", icon: "trash", title: "Delete the comment", onClick: () => onChange(undefined) }));
}
