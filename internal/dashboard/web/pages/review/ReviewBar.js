import { h } from "preact";
import { Button } from "../../components/Button.js";
import { Icon } from "../../components/Icon.js";
import { sendRequest } from "../../lib/api.js";
import { formatCount } from "../../lib/format.js";
import { buildPatchedHref } from "../../lib/router.js";
import { LineCounts } from "./LineCounts.js";

/** @param {string} url */
async function downloadPatch(url) {
  const href = URL.createObjectURL(await (await sendRequest(url)).blob());
  Object.assign(document.createElement("a"), { href, download: "changes.patch" }).click();
  URL.revokeObjectURL(href);
}

/**
 * The totals of a diff, and the buttons that accept or reject it.
 * @param {{files: Schema<"ProjectChange">[], patchURL: string, onReload: () => void, summary?: Children, children?: Children}} props
 */
export function ReviewBar({ files, patchURL, onReload, summary, children }) {
  const flaggedFiles = files.filter((file) => file.warning);
  return h("div", { class: "review-bar" },
    h("div", { class: "row" },
      h("strong", null, formatCount(files.length, "file")), h(LineCounts, { files }), summary,
      flaggedFiles.length > 0
      && h("a", { class: "review-warning", href: buildPatchedHref({ file: flaggedFiles[0].path, file_filter: "" }) },
        h(Icon, { name: "alert" }), formatCount(flaggedFiles.length, "sensitive file"))),
    h("div", { class: "row" },
      h(Button, { variant: "quiet", icon: "refresh", title: "Reload the changes", onClick: onReload }),
      h(Button, { variant: "quiet", icon: "download", title: "Download the patch", onClick: () => downloadPatch(patchURL) }),
      children));
}
