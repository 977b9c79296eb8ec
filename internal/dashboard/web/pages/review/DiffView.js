import { h } from "preact";
import { useMemo } from "preact/hooks";
import { Checkbox } from "../../components/Checkbox.js";
import { Pager } from "../../components/Pager.js";
import { SearchInput } from "../../components/SearchInput.js";
import { updateParams, useLocation } from "../../lib/router.js";
import { FileDiff } from "./FileDiff.js";
import { FileList } from "./FileList.js";

const filesPerPage = 50;
/** The list shows this many files, around the current one. */
const listedFileCount = 500;

/**
 * A changed file, with its index in the server's list. directory is empty or ends with a slash.
 * @typedef {Schema<"ProjectChange"> & {index: number, directory: string}} ListedFile
 */

/**
 * @param {Schema<"ProjectChange">[]} files
 * @returns {ListedFile[]}
 */
function sortByDirectory(files) {
  const listed = files.map((file, index) => ({ ...file, index, directory: file.path.slice(0, file.path.lastIndexOf("/") + 1) }));
  return listed.sort((first, second) => Number(first.directory > second.directory) - Number(first.directory < second.directory));
}

/**
 * A list of changed files beside a page of their diffs. The URL has the filter, and the current file, which selects the page.
 * @param {{
 *   diff: string, files: Schema<"ProjectChange">[], conflictPaths: string[], selection?: import("./FileList.js").FileSelection,
 *   noteEditor?: import("./LineNote.js").NoteEditor,
 * }} props
 */
export function DiffView({ diff, files, conflictPaths, selection, noteEditor }) {
  const { file: currentPath, file_filter: filter = "" } = useLocation().params;
  const matches = useMemo(() => sortByDirectory(files).filter((file) =>
    [file.path, file.old_path, file.warning].join("\n").toLowerCase().includes(filter.toLowerCase())), [files, filter]);
  const currentIndex = Math.max(0, matches.findIndex((file) => file.path === currentPath));
  const offset = currentIndex - (currentIndex % filesPerPage);
  const listOffset = currentIndex - (currentIndex % listedFileCount);
  const pageFiles = matches.slice(offset, offset + filesPerPage);
  const listedFiles = matches.slice(listOffset, listOffset + listedFileCount);
  /** @param {number} index */
  const showFile = (index) => updateParams({ file: matches[index]?.path }, { replace: true });
  return h("div", { class: "diff-view" },
    h("aside", { class: "panel" },
      h("div", { class: "file-filter" },
        selection && h(Checkbox, {
          label: "Include all matching files", hideLabel: true, checked: matches.every((file) => !selection.excludedPaths.has(file.path)),
          onChange: (isChecked) => selection.setIncluded(matches.map((file) => file.path), isChecked),
        }),
        h(SearchInput, {
          label: "Filter files", value: filter, onChange: (text) => updateParams({ file_filter: text }, { replace: true }),
        })),
      h(FileList, { files: listedFiles, currentPath, selection }),
      h(Pager, { offset: listOffset, limit: listedFileCount, count: listedFiles.length, total: matches.length, onChange: showFile })),
    h("div", { class: "stack" },
      matches.length === 0 && h("p", { class: "diff-empty" }, "No changed file matches the filter."),
      pageFiles.map((file) => h(FileDiff, {
        key: `${diff}/${file.index}`, diff, file, noteEditor,
        isCurrent: file.path === currentPath, hasConflict: conflictPaths.includes(file.path),
      })),
      h(Pager, { offset, limit: filesPerPage, count: pageFiles.length, total: matches.length, onChange: showFile })));
}
