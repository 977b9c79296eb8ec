import { Fragment, h } from "preact";
import { Notice } from "./Notice.js";

/**
 * Renders the data of state, or its error, or a spinner until it has either.
 * @template Data
 * @param {{state: ResourceState<Data>, render: (data: Data) => Children}} props
 */
export function Resource({ state, render }) {
  if (state.error) return h(Notice, { tone: "red" }, state.error.message);
  if (state.data === undefined) return h("div", { class: "loading", role: "status", "aria-label": "Loading" });
  return h(Fragment, null, render(state.data));
}
