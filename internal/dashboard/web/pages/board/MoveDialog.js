import { h } from "preact";
import { useState } from "preact/hooks";
import { Button } from "../../components/Button.js";
import { Dialog } from "../../components/Dialog.js";
import { Notice } from "../../components/Notice.js";
import { describeError, showToast } from "../../lib/toasts.js";
import { moveTask, statuses } from "./tasks.js";

/**
 * Moves a card to another column, for a keyboard or a touch screen.
 * @param {{board: string, card: Schema<"Card">, targets: import("./tasks.js").Status[], onClose: () => void}} props
 */
export function MoveDialog({ board, card, targets, onClose }) {
  const [errorText, setErrorText] = useState("");
  /** @param {import("./tasks.js").Status} to */
  const moveTo = (to) => moveTask(board, card, { to }).then(() => {
    showToast(`Moved ${card.id} to ${statuses[to].label}.`);
    onClose();
  }, (error) => setErrorText(describeError(error)));
  return h(Dialog, { title: "Move to", onClose },
    h("p", { class: "muted truncate" }, card.title),
    h("div", { class: "move-targets" }, targets.map((target) =>
      h(Button, { key: target, onClick: () => moveTo(target) }, statuses[target].label, h("small", null, statuses[target].meaning)))),
    errorText && h(Notice, { tone: "red" }, errorText));
}
