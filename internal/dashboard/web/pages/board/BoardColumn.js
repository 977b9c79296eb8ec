import { h } from "preact";
import { Notice } from "../../components/Notice.js";
import { Pager } from "../../components/Pager.js";
import { useLive } from "../../hooks/useLive.js";
import { updateParams, useLocation } from "../../lib/router.js";
import { TaskCard } from "./TaskCard.js";
import { statuses } from "./tasks.js";

export const cardsPerPage = 50;

/**
 * A page of the tasks of one status. Without firstPage, or on a later page, it loads its own cards.
 * @param {{
 *   board: string, status: import("./tasks.js").Status, firstPage?: Schema<"CardColumn">, isDropTarget?: boolean, onDrop: () => void,
 *   onDragChange: (card?: Schema<"Card">) => void, onMove: (card: Schema<"Card">) => void,
 * }} props isDropTarget is undefined unless a card is being dragged.
 */
export function BoardColumn({ board, status, firstPage, isDropTarget, onDrop, onDragChange, onMove }) {
  const { search, assignee, [`${status}_offset`]: offsetText } = useLocation().params;
  const offset = Number(offsetText) || 0;
  const query = { board, status, search, assignee, offset, limit: cardsPerPage };
  const { data, error } = useLive("GET /boards/{board}/cards", offset || !firstPage ? query : null);
  const { cards = [], count = 0, targets = [] } = data?.columns[0] ?? firstPage ?? {};
  const { label, tone, meaning } = statuses[status];
  /** @param {DragEvent} event */
  const acceptDrag = (event) => {
    if (!isDropTarget) return;
    event.preventDefault();
    if (event.type === "drop") onDrop();
  };
  /** @param {number} nextOffset */
  const showPage = (nextOffset) => updateParams({ [`${status}_offset`]: nextOffset || "" }, { replace: true });
  return h("section", {
    class: "column", "aria-label": label, "data-status": status, "data-tone": tone, "data-empty": count === 0 && offset === 0,
    "data-drop": isDropTarget, onDragEnter: acceptDrag, onDragOver: acceptDrag, onDrop: acceptDrag,
  },
  h("h2", { title: meaning }, label, h("span", { class: "muted" }, count.toLocaleString("en"))),
  h("div", { class: "cards", key: offset },
    error && h(Notice, { tone: "red" }, error.message),
    cards.map((card) =>
      h(TaskCard, { key: card.id, board, card, onDragChange, onMove: targets.length > 0 ? () => onMove(card) : undefined }))),
  h(Pager, { offset, limit: cardsPerPage, count: cards.length, total: count, onChange: showPage }));
}
