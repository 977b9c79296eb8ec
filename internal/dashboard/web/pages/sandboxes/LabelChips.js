import { Fragment, h } from "preact";
import { buildHref } from "../../lib/router.js";

/**
 * Links each label to the list of the sandboxes that have it.
 * @param {{labels?: Record<string, string>, limit?: number}} props
 */
export function LabelChips({ labels = {}, limit = Infinity }) {
  const texts = Object.entries(labels).map(([key, value]) => `${key}=${value}`);
  return h(Fragment, null,
    texts.slice(0, limit).map((label) =>
      h("a", { key: label, class: "chip", title: label, href: buildHref("sandboxes", { label }) }, label)),
    texts.length > limit && h("span", { class: "chip", title: texts.slice(limit).join("\n") }, `+${texts.length - limit}`));
}
