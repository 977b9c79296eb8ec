import { useEffect, useRef, useState } from "preact/hooks";
import { showError } from "../../lib/toasts.js";
import { useJobLog } from "./useJobLog.js";

/** @typedef {import("@xterm/xterm").Terminal} Terminal */

/** A log does not record the terminal's size, so this exceeds that of most windows. */
const screenSize = { cols: 320, rows: 120 };

/** @param {Terminal} terminal */
function readLines({ buffer: { active } }) {
  const rows = Array.from({ length: active.length }, (_, index) => active.getLine(index));
  return rows.map((row) => (row?.isWrapped ? "" : "\n") + row?.translateToString(true)).join("").slice(1).trimEnd().split("\n");
}

/**
 * Returns the lines on the screen of a terminal job, without attaching to it. An agent draws by moving the cursor,
 * so its log is readable only after a terminal emulator has replayed it.
 * @param {SandboxAddress} address
 * @param {Schema<"Job">} job
 * @param {number} scrollback The number of lines to include from above the screen.
 */
export function useJobScreen(address, job, scrollback) {
  const { chunks } = useJobLog(address, job);
  const [terminal, setTerminal] = useState(/** @type {Terminal | undefined} */ (undefined));
  const [lines, setLines] = useState(/** @type {string[]} */ ([]));
  const lastOffsetRef = useRef(-1);
  useEffect(() => {
    import("@xterm/xterm").then(({ Terminal }) => setTerminal(new Terminal({ ...screenSize, scrollback }))).catch(showError);
  }, []);
  useEffect(() => () => terminal?.dispose(), [terminal]);
  useEffect(() => {
    if (!terminal) return;
    for (const { offset, bytes } of chunks.filter((chunk) => chunk.offset > lastOffsetRef.current)) {
      lastOffsetRef.current = offset;
      terminal.write(bytes, () => setLines(readLines(terminal)));
    }
  }, [terminal, chunks]);
  return lines;
}
