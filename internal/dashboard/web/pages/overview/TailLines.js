import { Fragment, h } from "preact";

const lineCount = 2;

/**
 * The last lines that have a letter or a digit, which omits the borders that a terminal program draws.
 * @param {{lines: string[]}} props
 */
export function TailLines({ lines }) {
  const textLines = lines.filter((line) => /[\p{L}\p{N}]/u.test(line));
  return h(Fragment, null, textLines.slice(-lineCount).map((line) => h("code", { class: "truncate muted" }, line)));
}
