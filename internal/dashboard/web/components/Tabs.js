import { h } from "preact";
import { useEffect, useRef } from "preact/hooks";

/** @param {{tabs: {id: string, label: string, href: string, count?: number}[], current: string}} props */
export function Tabs({ tabs, current }) {
  const navRef = useRef(/** @type {HTMLElement | null} */ (null));
  useEffect(() => void navRef.current?.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" }), [current]);
  return h("nav", { class: "tabs", ref: navRef }, tabs.map(({ id, label, href, count }) =>
    h("a", { key: id, href, "aria-current": id === current ? "page" : undefined },
      label, count ? h("span", { class: "count" }, count) : null)));
}
