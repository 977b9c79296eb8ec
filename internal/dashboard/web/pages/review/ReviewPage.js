import { h } from "preact";
import { Page } from "../../components/Page.js";
import { buildHref, useLocation } from "../../lib/router.js";
import { TaskPage } from "../board/TaskPage.js";
import { CopyQueue } from "./CopyQueue.js";
import { TaskQueue } from "./TaskQueue.js";

/** All the work that awaits review, or the task that the URL names. */
export function ReviewPage() {
  const { board = "default", task: id } = useLocation().params;
  if (!id) return h(Page, { title: "Review" }, h(TaskQueue, null), h(CopyQueue, null));
  const breadcrumb = { label: "Review", href: buildHref("review", { board }) };
  return h(TaskPage, { key: `${board}/${id}`, board, id, breadcrumb, defaultTab: "changes" });
}
