import { h } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { Button } from "../../components/Button.js";
import { useStore } from "../../hooks/useStore.js";
import { connectionStore } from "../../lib/stream.js";
import { showError } from "../../lib/toasts.js";
import { describeCommand } from "./commands.js";
import { connectTerminal } from "./terminal.js";

/**
 * The terminal of job, or without one a new shell. After a lost connection it attaches to job again, unless another client has.
 * @param {{address: SandboxAddress, job?: Schema<"Job">, isJobDetached: boolean, isVisible: boolean, onClose: () => void}} props
 */
export function TerminalView({ address, job, isJobDetached, isVisible, onClose }) {
  const screenRef = useRef(/** @type {HTMLElement | null} */ (null));
  const barRef = useRef(/** @type {HTMLElement | null} */ (null));
  const [connectionCount, setConnectionCount] = useState(1);
  const [state, setState] = useState(/** @type {"open" | "closed" | "lost"} */ ("open"));
  const hasEnded = state !== "open";
  const shouldReattach = useStore(connectionStore) === "connected" && state === "lost" && isJobDetached && isVisible;
  const reconnect = () => setConnectionCount(connectionCount + 1);
  useEffect(() => {
    if (shouldReattach) reconnect();
  }, [shouldReattach]);
  useEffect(() => {
    if (!screenRef.current) return;
    const controller = new AbortController();
    setState("open");
    connectTerminal(screenRef.current, {
      address, jobID: job?.id, signal: controller.signal,
      onEnd: (isLost) => setState(isLost ? "lost" : "closed"), onLeave: () => barRef.current?.querySelector("button")?.focus(),
    }).catch(showError);
    return () => controller.abort();
  }, [connectionCount]);
  return h("section", { class: "panel terminal-view", hidden: !isVisible },
    h("header", { ref: barRef },
      h("h2", null, h("code", { class: "truncate" }, job ? describeCommand(job.command) : "Shell")),
      h("small", null, hasEnded ? "Disconnected" : [h("kbd", null, "Shift+Esc"), " leaves the terminal"]),
      hasEnded && h(Button, { small: true, onClick: reconnect }, job ? "Attach again" : "New shell"),
      h(Button, { small: true, onClick: onClose }, job && !hasEnded ? "Detach" : "Close")),
    h("div", { class: "terminal-frame" }, h("div", { ref: screenRef })));
}
