import { h } from "preact";
import { Page } from "../../components/Page.js";
import { Resource } from "../../components/Resource.js";
import { StateBadge } from "../../components/StateBadge.js";
import { Tabs } from "../../components/Tabs.js";
import { useLive } from "../../hooks/useLive.js";
import { buildPatchedHref, useLocation } from "../../lib/router.js";
import { TaskReview } from "../review/TaskReview.js";
import { TaskActions } from "./TaskActions.js";
import { TaskDependencies } from "./TaskDependencies.js";
import { TaskEvents } from "./TaskEvents.js";
import { TaskLog } from "./TaskLog.js";
import { TaskSummary } from "./TaskSummary.js";

/** Removes the parameters of a task's page from a link, and keeps the board's filters. */
export const clearedTaskParams = { task: "", tab: "", file: "", file_filter: "", log_search: "", log_before: "" };

/** @param {{board: string, id: string, breadcrumb: {label: string, href: string}, defaultTab: string}} props */
export function TaskPage({ board, id, breadcrumb, defaultTab }) {
  const { tab: requestedTab = defaultTab } = useLocation().params;
  const state = useLive("GET /boards/{board}/tasks/{id}/overview", { board, id });
  const overview = state.data;
  if (!overview) return h(Page, { title: id, breadcrumb }, h(Resource, { state, render: () => null }));
  const { task, parents, children, events } = overview.detail;
  const tabs = [
    { id: "overview", label: "Overview", content: h(TaskSummary, { board, overview }) },
    ...task.workspace_kind === "worktree" ? [{ id: "changes", label: "Changes", content: h(TaskReview, { board, overview }) }] : [],
    { id: "log", label: "Log", content: h(TaskLog, { board, id }) },
    {
      id: "dependencies", label: "Dependencies", count: parents.length + children.length,
      content: h(TaskDependencies, { board, id, parentIDs: parents }),
    },
    { id: "events", label: "Events", content: h(TaskEvents, { events }) },
  ].map((tab) => ({ ...tab, href: buildPatchedHref({ ...clearedTaskParams, task: id, tab: tab.id }) }));
  const current = tabs.find((tab) => tab.id === requestedTab) ?? tabs[0];
  return h(Page, {
    title: overview.card.title, breadcrumb, fill: current.id === "log", badge: h(StateBadge, { state: overview.card.status }),
    actions: h(TaskActions, { board, overview, isReviewing: current.id === "changes" }),
  }, h(Tabs, { tabs, current: current.id }), current.content);
}
