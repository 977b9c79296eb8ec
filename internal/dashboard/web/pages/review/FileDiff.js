import { h } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { Badge } from "../../components/Badge.js";
import { Button } from "../../components/Button.js";
import { Notice } from "../../components/Notice.js";
import { useRequest } from "../../hooks/useRequest.js";
import { callAPI } from "../../lib/api.js";
import { FilePatch } from "./FilePatch.js";
import { LineCounts } from "./LineCounts.js";
import { LiteralText } from "./LiteralText.js";
import { parsePatch } from "./patch.js";

/** The height of a row in pixels, from which the height of a patch is estimated until it has loaded. */
const rowHeight = 20;

/**
 * One file of a diff. It loads its patch when it is about to scroll into view.
 * @param {{
 *   diff: string, file: import("./DiffView.js").ListedFile, isCurrent: boolean, hasConflict: boolean,
 *   noteEditor?: import("./LineNote.js").NoteEditor,
 * }} props
 */
export function FileDiff({ diff, file, isCurrent, hasConflict, noteEditor }) {
  const sectionRef = useRef(/** @type {HTMLElement | null} */ (null));
  const [wasVisible, setWasVisible] = useState(false);
  const [isCollapsed, setIsCollapsed] = useState(false);
  useEffect(() => {
    const observer = new IntersectionObserver((entries) => entries.some((entry) => entry.isIntersecting) && setWasVisible(true),
      { root: sectionRef.current?.closest("main"), rootMargin: "600px" });
    if (sectionRef.current) observer.observe(sectionRef.current);
    return () => observer.disconnect();
  }, []);
  const { data, error } = useRequest(async (signal) => {
    if (!wasVisible) return undefined;
    const { patch, truncated } = await callAPI("GET /diffs/{diff}", { diff, index: file.index }, undefined, signal);
    return { ...parsePatch(patch), truncated };
  }, [diff, file.index, wasVisible]);
  useLayoutEffect(() => { // again once it has loaded, since the page may have been too short
    if (isCurrent) sectionRef.current?.scrollIntoView({ block: "start" });
  }, [isCurrent, Boolean(data)]);

  const estimatedHeight = rowHeight * Math.min(500, file.added_lines + file.deleted_lines + 4);
  const body = error ? h(Notice, { tone: "red" }, error.message)
    : data ? h(FilePatch, { file, rows: data.rows, isTruncated: data.truncated, noteEditor })
      : h("div", { style: { height: `${estimatedHeight}px` } });
  return h("section", { class: "file-diff", ref: sectionRef, "aria-label": file.path },
    h("header", null,
      h(Button, {
        variant: "quiet", small: true, repeatable: true, icon: isCollapsed ? "chevron-right" : "chevron-down",
        title: isCollapsed ? "Expand" : "Collapse", onClick: () => setIsCollapsed(!isCollapsed),
      }),
      h("h3", { class: "mono" },
        file.old_path && h("span", { class: "muted" }, h(LiteralText, { text: file.old_path }), " → "),
        h(LiteralText, { text: file.path })),
      hasConflict && h(Badge, { tone: "red", label: "conflict" }),
      file.warning && h(Badge, { tone: "amber", label: file.warning }),
      [file.status !== "modified" && file.status, data?.modeText].map((label) => label && h("span", { class: "chip" }, label)),
      h(LineCounts, { files: [file] })),
    !isCollapsed && body);
}
