import { h } from "preact";
import { BoundedList } from "../../components/BoundedList.js";
import { BoundedText } from "../../components/BoundedText.js";
import { DescriptionList } from "../../components/DescriptionList.js";
import { Notice } from "../../components/Notice.js";
import { Panel } from "../../components/Panel.js";
import { RelativeTime } from "../../components/RelativeTime.js";
import { formatDuration } from "../../lib/format.js";
import { RunEntry } from "./RunEntry.js";
import { SetupNotices } from "./SetupNotices.js";
import { TaskComments } from "./TaskComments.js";
import { TaskLog } from "./TaskLog.js";
import { describeWait } from "./tasks.js";

/**
 * The overview tab of a task.
 * @param {{board: string, overview: Schema<"TaskOverview">}} props
 */
export function TaskSummary({ board, overview: { card, detail } }) {
  const { task, runs, comments } = detail;
  const isBlocked = task.status === "blocked";
  const waitText = (isBlocked && (task.block_reason || task.last_failure_error)) || describeWait(card); // a card's cause is truncated
  const result = task.result || detail.latest_summary;
  /** @param {string | null} text */
  const renderCode = (text) => text && h("code", null, text);
  return h("div", { class: "task-summary" },
    h("div", { class: "stack" },
      h(SetupNotices, { board, cards: [card] }),
      waitText && card.waits_for !== "gateway" && h(Notice, { tone: isBlocked ? "red" : "neutral" }, h(BoundedText, { text: waitText })),
      (task.body || task.command) && h(Panel, { title: "Task", padded: true },
        task.body && h(BoundedText, { text: task.body }), task.command && h(BoundedText, { text: task.command, mono: true })),
      task.status === "running" && h(Panel, { title: "Live log", padded: true }, h(TaskLog, { board, id: task.id, isTail: true })),
      result && h(Panel, { title: "Result", padded: true }, h(BoundedText, { text: result, mono: Boolean(task.command) })),
      runs.length > 0 && h(Panel, { title: "Runs" }, h(BoundedList, {
        items: runs.toReversed(), limit: 5,
        render: (/** @type {Schema<"Run">} */ run) => h(RunEntry, { key: run.id, run, showsSummary: run.summary !== result }),
      })),
      h(TaskComments, { board, id: task.id, comments })),
    h(Panel, { title: "Details", padded: true }, h(DescriptionList, {
      rows: [
        ["Title", card.title.length > 40 && card.title], ["ID", renderCode(task.id)], ["Assignee", task.assignee ?? "No one"],
        ["Implementer", task.implementer], ["Priority", task.priority], ["Tenant", task.tenant], ["Workspace", task.workspace_kind],
        ["Directory", renderCode(task.repository ?? task.workspace_path)], ["Branch", renderCode(task.branch_name)],
        ["Image", renderCode(task.image)], ["Snapshot", renderCode(task.snapshot)], ["Model", task.model_override],
        ["Provider", task.provider_override], ["Skills", task.skills?.join(", ")],
        ["Time limit", task.max_runtime_seconds && formatDuration(task.max_runtime_seconds)], ["Failure limit", task.max_retries],
        ["Author", task.created_by], ["Created", h(RelativeTime, { time: task.created_at })],
        ["Completed", task.completed_at && h(RelativeTime, { time: task.completed_at })],
      ],
    })));
}
