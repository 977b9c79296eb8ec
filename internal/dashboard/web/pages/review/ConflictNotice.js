import { h } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { ActionNotice } from "../../components/ActionNotice.js";
import { PathList } from "./PathList.js";

/**
 * The conflicts of an apply or a merge, with the action that resolves them. It scrolls into view after each attempt.
 * @param {{conflicts: {path: string, reason?: string}[], label: string, onClick: () => unknown, children?: Children}} props
 */
export function ConflictNotice({ conflicts, label, onClick, children }) {
  const noticeRef = useRef(/** @type {HTMLElement | null} */ (null));
  useLayoutEffect(() => {
    noticeRef.current?.scrollIntoView({ block: "center" });
  }, [conflicts]);
  return h("div", { ref: noticeRef }, h(ActionNotice, { tone: "red", label, onClick }, children, h(PathList, { entries: conflicts })));
}
