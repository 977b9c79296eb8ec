// Parses the patch of one file, in git's format.

/**
 * A row of a diff. changedRange is the part of text that differs from the line that it replaces.
 * @typedef {{
 *   kind: "hunk" | "context" | "added" | "deleted" | "remark", text: string, oldNumber?: number, newNumber?: number,
 *   changedRange?: [number, number],
 * }} DiffRow
 */

/** @type {Record<string, string>} */
const modeNames = { 100644: "regular file", 100755: "executable", 120000: "symbolic link", 160000: "submodule" };

/**
 * @param {string} patch
 * @returns {{rows: DiffRow[], modeText: string}} modeText is empty for a regular file that stays one.
 */
export function parsePatch(patch) {
  /** @type {DiffRow[]} */
  const rows = [];
  let oldMode = "";
  let newMode = "";
  let oldNumber = 0;
  let newNumber = 0;
  let isInHunk = false;
  for (const line of patch.split("\n")) {
    const hunk = /^@@ -(\d+)\S* \+(\d+)/.exec(line);
    const text = line.slice(1);
    if (hunk) {
      isInHunk = true;
      oldNumber = Number(hunk[1]);
      newNumber = Number(hunk[2]);
      rows.push({ kind: "hunk", text: line });
    } else if (!isInHunk || line.startsWith("diff --git ")) { // a change of type has a second header
      isInHunk = false;
      oldMode = /^(?:old mode|deleted file mode|index \S+) (\d+)$/.exec(line)?.[1] ?? oldMode;
      newMode = /^(?:new mode|new file mode|index \S+) (\d+)$/.exec(line)?.[1] ?? newMode;
    } else if (line[0] === "+") rows.push({ kind: "added", text, newNumber: newNumber++ });
    else if (line[0] === "-") rows.push({ kind: "deleted", text, oldNumber: oldNumber++ });
    else if (line[0] === " ") rows.push({ kind: "context", text, oldNumber: oldNumber++, newNumber: newNumber++ });
    else if (line[0] === "\\") rows.push({ kind: "remark", text: "No newline at the end of the file" });
  }
  markChangedRanges(rows);
  const modes = [...new Set([oldMode, newMode].filter(Boolean))];
  return { rows, modeText: modes.join() === "100644" ? "" : modes.map((mode) => modeNames[mode] ?? mode).join(" → ") };
}

/**
 * Pairs each run of deleted rows with the added rows that follow it, if there are equally many.
 * @param {DiffRow[]} rows
 */
function markChangedRanges(rows) {
  for (let start = 0; start < rows.length; start++) {
    let middle = start;
    while (rows[middle]?.kind === "deleted") middle++;
    let end = middle;
    while (rows[end]?.kind === "added") end++;
    if (middle - start === end - middle) {
      for (let offset = 0; offset < middle - start; offset++) markPair(rows[start + offset], rows[middle + offset]);
    }
    start = Math.max(start, end - 1);
  }
}

/**
 * Marks the words between the common prefix and the common suffix of two rows, unless they have little in common.
 * @param {DiffRow} deleted
 * @param {DiffRow} added
 */
function markPair(deleted, added) {
  const maxLength = Math.min(deleted.text.length, added.text.length);
  const wordPattern = /^[\w\u0080-\uffff]{2}$/; // so that no surrogate pair is split
  /** @param {(text: string) => number} getIndex */
  const splitsWord = (getIndex) => [deleted, added]
    .some(({ text }) => wordPattern.test(text.slice(getIndex(text) - 1, getIndex(text) + 1)));
  let prefixLength = 0;
  while (prefixLength < maxLength && deleted.text[prefixLength] === added.text[prefixLength]) prefixLength++;
  while (prefixLength > 0 && splitsWord(() => prefixLength)) prefixLength--;
  let suffixLength = 0;
  while (prefixLength + suffixLength < maxLength && deleted.text.at(-1 - suffixLength) === added.text.at(-1 - suffixLength)) suffixLength++;
  while (suffixLength > 0 && splitsWord((text) => text.length - suffixLength)) suffixLength--;
  if (prefixLength + suffixLength < maxLength / 3) return;
  for (const row of [deleted, added]) row.changedRange = [prefixLength, row.text.length - suffixLength];
}
