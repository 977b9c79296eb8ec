import { h } from "preact";
import { useErrorBoundary } from "preact/hooks";
import { describeError } from "../lib/toasts.js";
import { pages } from "../pages/index.js";
import { Button } from "./Button.js";
import { EmptyState } from "./EmptyState.js";

/**
 * Renders the page with a name, or the error that it threw.
 * @param {{name: string}} props
 */
export function CurrentPage({ name }) {
  const [error, resetError] = useErrorBoundary((thrown) => reportError(thrown));
  const page = pages.find((candidate) => candidate.name === name);
  if (!page) return h(EmptyState, { title: "There is no such page", icon: "alert" });
  if (!error) return h(page.component, null);
  return h(EmptyState, { title: "This page cannot be shown", icon: "alert" },
    h("p", null, describeError(error)), h(Button, { onClick: resetError }, "Retry"));
}
