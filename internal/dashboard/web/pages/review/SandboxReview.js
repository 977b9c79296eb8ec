import { h } from "preact";
import { useState } from "preact/hooks";
import { ActionNotice } from "../../components/ActionNotice.js";
import { EmptyState } from "../../components/EmptyState.js";
import { Resource } from "../../components/Resource.js";
import { useRequest } from "../../hooks/useRequest.js";
import { buildURL, callAPI } from "../../lib/api.js";
import { formatCount } from "../../lib/format.js";
import { showToast } from "../../lib/toasts.js";
import { AcceptButton } from "./AcceptButton.js";
import { ConflictNotice } from "./ConflictNotice.js";
import { DiffView } from "./DiffView.js";
import { OutdatedNotice } from "./OutdatedNotice.js";
import { ReviewBar } from "./ReviewBar.js";

/**
 * The unapplied changes of a sandbox's copy of a project. They stay as loaded, and only that version can be applied.
 * @param {SandboxAddress} props
 */
export function SandboxReview({ task, mount }) {
  const address = { task, mount };
  const [loadCount, setLoadCount] = useState(0);
  const review = useRequest((signal) => callAPI("GET /sandboxes/{task}/project/review", address, undefined, signal), [address, loadCount]);
  const [excludedPaths, setExcludedPaths] = useState(/** @type {Set<string>} */ (new Set()));
  const [conflicts, setConflicts] = useState(/** @type {Schema<"ProjectConflict">[]} */ ([]));
  const reload = () => {
    setConflicts([]);
    setLoadCount(loadCount + 1);
  };
  const files = review.data?.changes ?? [];
  const chosenFiles = files.filter((file) => !excludedPaths.has(file.path));

  /** @type {import("./FileList.js").FileSelection["setIncluded"]} */
  const setIncluded = (paths, isIncluded) => setExcludedPaths(excludedPaths[isIncluded ? "difference" : "union"](new Set(paths)));
  const applyChosenFiles = async () => {
    const paths = chosenFiles.length < files.length ? chosenFiles.flatMap((file) => [file.path, file.old_path ?? []].flat()) : undefined;
    const result = await callAPI("POST /sandboxes/{task}/project/apply", { ...address, return_conflicts: true },
      { paths, versions: chosenFiles.map((file) => file.version ?? "") });
    if (result.conflicts.length > 0) return setConflicts(result.conflicts);
    showToast(`Applied ${formatCount(chosenFiles.length, "file")} to the project.`);
    setExcludedPaths(new Set());
    reload();
  };
  const syncWithMarkers = async () => {
    await callAPI("POST /sandboxes/{task}/project/sync", address, { markers: true }).catch((error) => {
      if (error.code !== "merge_conflict") throw error;
    });
    showToast("The sandbox has your changes, with conflict markers to resolve.");
    reload();
  };

  const label = chosenFiles.length < files.length ? `Apply ${chosenFiles.length} of ${files.length}` : "Apply all";
  /** @param {Schema<"ProjectReview">} data */
  const renderReview = ({ diff }) => (files.length === 0
    ? h(EmptyState, { title: "No changes to review", icon: "check" }, "The sandbox has changed nothing that your project lacks.")
    : [
      h(ReviewBar, { files, patchURL: buildURL("GET /sandboxes/{task}/project/patch", address), onReload: reload },
        h(AcceptButton, { label, files: chosenFiles, disabled: chosenFiles.length === 0, onAccept: applyChosenFiles })),
      conflicts.length > 0 && h(ConflictNotice, { conflicts, label: "Bring my changes into the sandbox", onClick: syncWithMarkers },
        h("strong", null, "Nothing was applied, because your project has conflicting changes."),
        " Leave these files out, or resolve the conflicts in the sandbox."),
      h(DiffView, { diff, files, conflictPaths: conflicts.map(({ path }) => path), selection: { excludedPaths, setIncluded } }),
    ]);
  return h("div", { class: "review" },
    review.data && h(OutdatedNotice, { address, files, onReload: reload }),
    review.error ? h(ActionNotice, { tone: "red", label: "Retry", onClick: reload }, review.error.message)
      : h(Resource, { state: review, render: renderReview }));
}
