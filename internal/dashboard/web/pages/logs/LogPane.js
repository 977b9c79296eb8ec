import { h } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { Button } from "../../components/Button.js";

/**
 * One page of a log that the server pages. It follows the end unless the user has scrolled up.
 * @param {{page: object, onShowEarlier?: () => void, onShowNewest?: () => void, children?: Children}} props page changes with the lines.
 */
export function LogPane({ page, onShowEarlier, onShowNewest, children }) {
  const paneRef = useRef(/** @type {HTMLElement | null} */ (null));
  const isFollowingRef = useRef(true);
  useLayoutEffect(() => {
    if (isFollowingRef.current) paneRef.current?.scrollTo(0, paneRef.current.scrollHeight);
  }, [page]);
  const onScroll = () => {
    const { scrollHeight = 0, scrollTop = 0, clientHeight = 0 } = paneRef.current ?? {};
    isFollowingRef.current = scrollHeight - scrollTop - clientHeight < 24;
  };
  /**
   * @param {string} label
   * @param {() => void} [showPage]
   */
  const renderPageButton = (label, showPage) => showPage && h("div", { class: "show-more" }, h(Button, {
    small: true,
    onClick: () => {
      isFollowingRef.current = true;
      showPage();
    },
  }, label));
  return h("div", { class: "log log-pane", ref: paneRef, onScroll, tabIndex: 0, role: "log", "aria-live": "off" },
    renderPageButton("Earlier lines", onShowEarlier), children, renderPageButton("Back to the newest lines", onShowNewest));
}
