import { h } from "preact";
import { useEffect } from "preact/hooks";

/**
 * The header and body of a page. With fill, the body takes the window's remaining height and its children scroll.
 * @param {{
 *   title: string, breadcrumb?: {label: string, href: string}, badge?: Children, actions?: Children, fill?: boolean, children?: Children,
 * }} props
 */
export function Page({ title, breadcrumb, badge, actions, fill, children }) {
  useEffect(() => {
    document.title = `${title} · Berth`;
  }, [title]);
  return h("div", { class: fill ? "page fill" : "page" },
    h("header", { class: "page-header" },
      h("div", { class: "page-title" },
        breadcrumb && h("a", { class: "breadcrumb", href: breadcrumb.href }, breadcrumb.label), h("h1", { title }, title), badge),
      actions && h("div", { class: "row" }, actions)),
    children);
}
