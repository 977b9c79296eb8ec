import { Fragment, h } from "preact";
import { useState } from "preact/hooks";
import { Button } from "./Button.js";

/**
 * Renders the first limit items, or with fromEnd the last, and a button that adds as many again.
 * @template Item
 * @param {{items: Item[], render: (item: Item, index: number) => Children, limit?: number, fromEnd?: boolean}} props
 */
export function BoundedList({ items, render, limit = 100, fromEnd }) {
  const [shownCount, setShownCount] = useState(limit);
  const hiddenCount = Math.max(0, items.length - shownCount);
  const start = fromEnd ? hiddenCount : 0;
  const moreButton = hiddenCount > 0 && h("div", { class: "show-more" },
    h(Button, { small: true, repeatable: true, onClick: () => setShownCount(shownCount + limit) },
      `Show ${Math.min(limit, hiddenCount)} ${fromEnd ? "earlier" : "more"}`,
      hiddenCount > limit && ` of ${hiddenCount.toLocaleString("en")}`));
  const rendered = items.slice(start, start + shownCount).map((item, index) => render(item, start + index));
  return h(Fragment, null, fromEnd && moreButton, rendered, !fromEnd && moreButton);
}
