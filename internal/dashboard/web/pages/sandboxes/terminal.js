import { buildURL, openSocket } from "../../lib/api.js";

const theme = {
  background: "#0d1215", foreground: "#dbe3e8", cursor: "#45c2c9", selectionBackground: "#45c2c944",
  red: "#ff8580", green: "#56cf8a", yellow: "#e8b34f", blue: "#79b0ff", magenta: "#b99bff", cyan: "#45c2c9",
};

/**
 * Shows a terminal in container until signal aborts. onLeave is called for Shift+Escape, the one key that the program does not get.
 * onEnd is told whether an open connection was lost, and not closed by the server.
 * @param {HTMLElement} container
 * @param {{address: SandboxAddress, jobID?: string, signal: AbortSignal, onEnd: (isLost: boolean) => void, onLeave: () => void}} options
 */
export async function connectTerminal(container, { address, jobID, signal, onEnd, onLeave }) {
  const [{ Terminal }, { FitAddon }] = await Promise.all([import("@xterm/xterm"), import("@xterm/addon-fit")]);
  if (signal.aborted) return;
  const fontFamily = getComputedStyle(container).getPropertyValue("--mono");
  const terminal = new Terminal({ cursorBlink: true, fontSize: 13, scrollback: 5000, fontFamily, theme });
  const fitAddon = new FitAddon();
  terminal.loadAddon(fitAddon);
  terminal.open(container);
  fitAddon.fit();
  const resizeObserver = new ResizeObserver(() => container.clientWidth > 0 && fitAddon.fit());
  resizeObserver.observe(container);

  const params = { ...address, rows: terminal.rows, cols: terminal.cols };
  const url = jobID
    ? buildURL("GET /sandboxes/{task}/jobs/{job}/terminal", { ...params, job: jobID })
    : buildURL("GET /sandboxes/{task}/terminal", params);
  const socket = openSocket(url, "berth.terminal");
  socket.binaryType = "arraybuffer";
  socket.onmessage = ({ data }) => typeof data === "string" || terminal.write(new Uint8Array(data));
  let wasOpen = false;
  socket.onopen = () => (wasOpen = true);
  socket.onclose = ({ wasClean }) => onEnd(wasOpen && !wasClean);
  /** @param {string | Uint8Array<ArrayBuffer>} message Bytes are input, and text is a new size. */
  const sendMessage = (message) => {
    if (socket.readyState === WebSocket.CONNECTING) socket.addEventListener("open", () => socket.send(message));
    else if (socket.readyState === WebSocket.OPEN) socket.send(message);
  };
  terminal.onData((text) => sendMessage(new TextEncoder().encode(text)));
  terminal.onBinary((text) => sendMessage(Uint8Array.from(text, (character) => character.charCodeAt(0))));
  terminal.onResize((size) => sendMessage(JSON.stringify(size)));
  terminal.attachCustomKeyEventHandler((event) => {
    if (event.key !== "Escape" || !event.shiftKey) return true;
    event.preventDefault();
    onLeave();
    return false;
  });
  if (!document.activeElement?.matches("input, textarea, select")) terminal.focus(); // a reconnection must not redirect typing
  signal.addEventListener("abort", () => {
    socket.onmessage = socket.onclose = null;
    socket.close();
    resizeObserver.disconnect();
    terminal.dispose();
  });
}
