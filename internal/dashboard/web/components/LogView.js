import { h } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { formatCount } from "../lib/format.js";
import { AnsiText } from "./AnsiText.js";
import { Button } from "./Button.js";

const linesPerStep = 1000;

/**
 * Shows the last lines of text, and earlier ones on request. It follows the end unless the user has scrolled up.
 * @param {{text: string, placeholder?: string, children?: Children}} props children precede the first line.
 */
export function LogView({ text, placeholder = "No output.", children }) {
  const [lineLimit, setLineLimit] = useState(linesPerStep);
  const logRef = useRef(/** @type {HTMLElement | null} */ (null));
  const isFollowingRef = useRef(true);
  useLayoutEffect(() => {
    if (isFollowingRef.current) logRef.current?.scrollTo(0, logRef.current.scrollHeight);
  }, [text]);
  /** @param {Event} event */
  const onScroll = (event) => {
    const { scrollHeight, scrollTop, clientHeight } = /** @type {HTMLElement} */ (event.currentTarget);
    isFollowingRef.current = scrollHeight - scrollTop - clientHeight < 24;
  };
  const lines = text.split("\n");
  const hiddenCount = Math.max(0, lines.length - lineLimit);
  const showEarlier = () => setLineLimit(lineLimit + linesPerStep);
  return h("div", { class: "log", ref: logRef, onScroll, tabIndex: 0, role: "log", "aria-live": "off" },
    hiddenCount === 0 ? children : h("div", { class: "show-more" },
      h(Button, { small: true, repeatable: true, onClick: showEarlier },
        `Show earlier lines (${formatCount(hiddenCount, "line")} hidden)`)),
    text ? h("pre", null, h(AnsiText, { text: lines.slice(hiddenCount).join("\n") })) : h("span", { class: "muted" }, placeholder));
}
