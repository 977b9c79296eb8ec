import { h } from "preact";
import { AnsiText } from "../../components/AnsiText.js";
import { Button } from "../../components/Button.js";
import { RelativeTime } from "../../components/RelativeTime.js";
import { buildPatchedHref } from "../../lib/router.js";
import { describeWait } from "./tasks.js";

/**
 * A task on the board. It is moved by dragging, or without a mouse by its button.
 * @param {{board: string, card: Schema<"Card">, onDragChange: (card?: Schema<"Card">) => void, onMove?: () => void}} props
 */
export function TaskCard({ board, card, onDragChange, onMove }) {
  const waitText = describeWait(card);
  /** @param {DragEvent} event */
  const onDragStart = (event) => {
    event.dataTransfer?.setData("text/plain", card.id);
    onDragChange(card);
  };
  return h("article", { class: "card", "data-id": card.id, draggable: Boolean(onMove), onDragStart, onDragEnd: () => onDragChange() },
    h("a", { href: buildPatchedHref({ board, task: card.id }), draggable: false }, card.title),
    waitText && h("p", null, h(AnsiText, { text: waitText })),
    h("footer", null,
      card.priority !== 0 && h("b", { title: "Priority" }, `P${card.priority}`),
      h("span", { class: "truncate", title: card.assignee }, card.assignee && `${card.assignee} · `, h(RelativeTime, { time: card.time })),
      onMove && h(Button, { variant: "quiet", small: true, icon: "chevron-right", title: `Move ${card.title}`, onClick: onMove })));
}
