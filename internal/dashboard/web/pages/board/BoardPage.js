import { h } from "preact";
import { useEffect } from "preact/hooks";
import { Resource } from "../../components/Resource.js";
import { useLive } from "../../hooks/useLive.js";
import { buildPatchedHref, updateParams, useLocation } from "../../lib/router.js";
import { BoardView } from "./BoardView.js";
import { clearedTaskParams, TaskPage } from "./TaskPage.js";

/** A board, or the task that the URL names. */
export function BoardPage() {
  const { board, task: id } = useLocation().params;
  const state = useLive("GET /boards", {});
  useEffect(() => { // so that a copied link always names its board
    if (!board && state.data) updateParams({ board: state.data.current }, { replace: true });
  }, [board, state.data]);
  if (!board) return h(Resource, { state, render: () => null });
  if (!id) return h(BoardView, { key: board, board, boardNames: state.data?.boards ?? [] });
  const breadcrumb = { label: "Board", href: buildPatchedHref(clearedTaskParams) };
  return h(TaskPage, { key: `${board}/${id}`, board, id, breadcrumb, defaultTab: "overview" });
}
