import { h } from "preact";
import { Button } from "./Button.js";

/**
 * Moves through a list that the server pages. count is the number of items on this page.
 * @param {{offset: number, limit: number, count: number, total?: number, hasMore?: boolean, onChange: (offset: number) => void}} props
 */
export function Pager({ offset, limit, count, total, hasMore = offset + count < (total ?? 0), onChange }) {
  if (offset === 0 && !hasMore) return null;
  const range = count ? `${(offset + 1).toLocaleString("en")}–${(offset + count).toLocaleString("en")}` : "None";
  const showPrevious = () => onChange(Math.max(0, Math.min(offset, total ?? offset) - limit));
  return h("div", { class: "pager" },
    h("span", { class: "muted" }, range, total !== undefined && ` of ${total.toLocaleString("en")}`),
    h(Button, { small: true, repeatable: true, disabled: offset === 0, onClick: showPrevious }, "Previous"),
    h(Button, { small: true, repeatable: true, disabled: !hasMore, onClick: () => onChange(offset + limit) }, "Next"));
}
