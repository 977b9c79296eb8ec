import { h } from "preact";
import { useState } from "preact/hooks";
import { showError } from "../../lib/toasts.js";
import { BoardColumn } from "./BoardColumn.js";
import { MoveDialog } from "./MoveDialog.js";
import { moveTask } from "./tasks.js";

/** @type {Record<string, [number, number] | undefined>} */
const arrowSteps = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

/**
 * Moves the focus between cards with the arrow keys.
 * @param {KeyboardEvent} event
 */
function moveFocus(event) {
  const step = arrowSteps[event.key];
  const focused = event.target instanceof Element && event.target.closest(".card");
  if (!step || !focused || event.altKey || event.metaKey) return;
  event.preventDefault();
  const grid = [...document.querySelectorAll(".column")].map((column) => [...column.querySelectorAll(".card")])
    .filter((cards) => cards.length > 0);
  const columnIndex = grid.findIndex((cards) => cards.includes(focused));
  const cards = grid[columnIndex + step[0]] ?? grid[columnIndex];
  cards[Math.max(0, Math.min(cards.length - 1, grid[columnIndex].indexOf(focused) + step[1]))].querySelector("a")?.focus();
}

/** @param {{board: string, columns: Schema<"CardColumn">[], showsArchived: boolean}} props */
export function BoardColumns({ board, columns, showsArchived }) {
  const [draggedCard, setDraggedCard] = useState(/** @type {Schema<"Card"> | undefined} */ (undefined));
  const [dialogCard, setDialogCard] = useState(/** @type {Schema<"Card"> | undefined} */ (undefined));
  /** @param {Schema<"Card">} card */
  const listTargets = (card) => (columns.find(({ status }) => status === card.status)?.targets ?? [])
    .filter((target) => target !== card.status && target !== "archived"); // archiving is final, so the task's page confirms it
  /** @param {import("./tasks.js").Status} status */
  const renderColumn = (status) => h(BoardColumn, {
    key: status, board, status, firstPage: columns.find((column) => column.status === status),
    isDropTarget: draggedCard && listTargets(draggedCard).includes(status), onDragChange: setDraggedCard, onMove: setDialogCard,
    onDrop: () => {
      if (draggedCard) moveTask(board, draggedCard, { to: status }).catch(showError);
      setDraggedCard(undefined);
    },
  });
  return h("div", { class: "columns", onKeyDown: moveFocus },
    columns.map(({ status }) => renderColumn(status)), showsArchived && renderColumn("archived"),
    dialogCard && h(MoveDialog, { board, card: dialogCard, targets: listTargets(dialogCard), onClose: () => setDialogCard(undefined) }));
}
