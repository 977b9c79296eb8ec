import { h } from "preact";
import { useEffect, useState } from "preact/hooks";
import { ActionNotice } from "../../components/ActionNotice.js";
import { Badge } from "../../components/Badge.js";
import { Button } from "../../components/Button.js";
import { EmptyState } from "../../components/EmptyState.js";
import { Notice } from "../../components/Notice.js";
import { Resource } from "../../components/Resource.js";
import { useDraft } from "../../hooks/useDraft.js";
import { useRequest } from "../../hooks/useRequest.js";
import { buildURL, callAPI } from "../../lib/api.js";
import { showToast } from "../../lib/toasts.js";
import { AcceptButton } from "./AcceptButton.js";
import { CommitList } from "./CommitList.js";
import { ConflictNotice } from "./ConflictNotice.js";
import { DiffView } from "./DiffView.js";
import { RequestChangesDialog } from "./RequestChangesDialog.js";
import { ReviewBar } from "./ReviewBar.js";

/**
 * The commits of a worktree task. They stay as loaded, and only that commit can be merged, into the branch that it was compared with.
 * @param {{board: string, overview: Schema<"TaskOverview">}} props
 */
export function TaskReview({ board, overview }) {
  const { task, latest_summary: summary } = overview.detail;
  const params = { board, id: task.id };
  const [loadCount, setLoadCount] = useState(0);
  const review = useRequest(async (signal) => ({
    ...await callAPI("GET /boards/{board}/tasks/{id}/review", params, undefined, signal), fetchedCommit: overview.fetched_commit,
  }), [params, loadCount]);
  const [notes, updateNotes] = useDraft(`notes/${board}/${task.id}`, /** @type {import("./LineNote.js").NoteEditor["notes"]} */ ({}));
  const [conflicts, setConflicts] = useState(/** @type {{path: string}[]} */ ([]));
  const [isRequestingChanges, setIsRequestingChanges] = useState(false);
  const reload = () => {
    setConflicts([]);
    setLoadCount(loadCount + 1);
  };
  const isEmpty = review.error !== undefined || review.data?.changes.commit_count === 0;
  const isOutdated = review.data !== undefined && review.data.fetchedCommit !== overview.fetched_commit;
  useEffect(() => { // there is nothing on the screen that a reload would replace
    if (isEmpty) reload();
  }, [overview.fetched_commit]);
  if (isEmpty && !overview.fetched_commit && !review.data?.changes.warning && (review.error?.status ?? 404) === 404) {
    return h(EmptyState, { title: "No commits yet", icon: "diff" }, "The commits of a run appear here when it ends.");
  }

  /** @type {import("./LineNote.js").NoteEditor} */
  const noteEditor = { notes, setNote: (key, note) => updateNotes({ [key]: note }) };
  const noteCount = Object.values(notes).filter((note) => note?.text.trim()).length;
  const isReviewable = task.status === "review" || task.status === "done";
  /** @param {Schema<"TaskReview">} data */
  const renderReview = ({ diff, changes }) => {
    const { files, into } = changes;
    /** @param {boolean} sendsBack */
    const mergeBranch = async (sendsBack) => {
      const result = await callAPI("POST /boards/{board}/tasks/{id}/merge", { ...params, return_conflicts: true },
        { commit: changes.commit, into: into === "HEAD" ? undefined : into, send_back: sendsBack, actor: "dashboard" });
      if (result.conflicts.length > 0 && !result.sent_back) return setConflicts(result.conflicts.map((path) => ({ path })));
      showToast(result.sent_back ? "The task is queued again, to resolve the conflicts." : `Merged ${changes.branch} into ${into}.`);
      reload();
    };
    const conflictPaths = conflicts.map(({ path }) => path);
    const branches = h("span", { class: "muted" }, h("code", null, changes.branch), " → ", h("code", null, into));
    return [
      changes.warning && h(Notice, { tone: "amber" }, changes.warning),
      h(CommitList, { changes, summary }),
      h(ReviewBar, { files, patchURL: buildURL("GET /boards/{board}/tasks/{id}/patch", params), onReload: reload, summary: branches },
        isReviewable && h(Button, { icon: "comment", onClick: () => setIsRequestingChanges(true) },
          "Request changes", noteCount > 0 && h("span", { class: "count" }, noteCount)),
        changes.merged && h(Badge, { tone: "purple", label: "merged" }),
        !changes.merged && h(AcceptButton, {
          label: `Merge into ${into}`, files, disabled: !isReviewable && task.status !== "archived", onAccept: () => mergeBranch(false),
        })),
      conflicts.length > 0 && h(ConflictNotice, { conflicts, label: "Send back to resolve", onClick: () => mergeBranch(true) },
        h("strong", null, `Nothing was merged, because ${into} has conflicting changes.`)),
      files.length > 0 && h(DiffView, { diff, files, conflictPaths, noteEditor: isReviewable ? noteEditor : undefined }),
    ];
  };
  return h("div", { class: "review" },
    isOutdated && h(ActionNotice, { tone: "amber", label: "Reload", onClick: reload }, "The task has new commits since you loaded this."),
    review.error ? h(ActionNotice, { tone: "red", label: "Retry", onClick: reload }, review.error.message)
      : h(Resource, { state: review, render: renderReview }),
    isRequestingChanges && h(RequestChangesDialog, { board, task, noteEditor, onClose: () => setIsRequestingChanges(false) }));
}
