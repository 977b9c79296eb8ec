import { Fragment, h } from "preact";
import { Checkbox } from "../../components/Checkbox.js";
import { Icon } from "../../components/Icon.js";
import { buildPatchedHref, updateParams } from "../../lib/router.js";
import { LineCounts } from "./LineCounts.js";

/** @type {Record<string, Tone>} */
const statusTones = { added: "green", modified: "amber", deleted: "red", renamed: "blue" };

/**
 * The files that are left out of an apply, and a function that includes or excludes some.
 * @typedef {{excludedPaths: Set<string>, setIncluded: (paths: string[], isIncluded: boolean) => void}} FileSelection
 */

/**
 * Links to the files of a diff, by directory.
 * @param {{files: import("./DiffView.js").ListedFile[], currentPath?: string, selection?: FileSelection}} props
 */
export function FileList({ files, currentPath, selection }) {
  const baseHref = buildPatchedHref({ file: "" });
  /**
   * @param {MouseEvent} event
   * @param {string} path
   */
  const selectFile = (event, path) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    updateParams({ file: path }, { replace: true });
    if (path === currentPath) document.querySelector(`.file-diff[aria-label="${CSS.escape(path)}"]`)?.scrollIntoView();
  };
  return h("nav", { class: "file-list", "aria-label": "Changed files" }, files.map((file, index) => h(Fragment, { key: file.index },
    file.directory && file.directory !== files[index - 1]?.directory
      && h("h3", { class: "truncate", title: file.directory }, file.directory),
    h("div", { class: "file-list-item", "aria-current": file.path === currentPath || undefined },
      selection && h(Checkbox, {
        label: `Include ${file.path}`, hideLabel: true, checked: !selection.excludedPaths.has(file.path),
        onChange: (isChecked) => selection.setIncluded([file.path], isChecked),
      }),
      h("a", {
        href: `${baseHref}&${new URLSearchParams({ file: file.path })}`, title: `${file.path} (${file.warning ?? file.status})`,
        onClick: (/** @type {MouseEvent} */ event) => selectFile(event, file.path),
      },
      h("b", { "data-tone": statusTones[file.status] }, file.status[0].toUpperCase()),
      h("span", { class: "truncate" }, file.path.slice(file.directory.length)),
      file.warning && h(Icon, { name: "alert" }),
      h(LineCounts, { files: [file] }))))));
}
