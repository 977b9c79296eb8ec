import { h } from "preact";
import { useState } from "preact/hooks";
import { Button } from "../../components/Button.js";
import { EmptyState } from "../../components/EmptyState.js";
import { Page } from "../../components/Page.js";
import { Panel } from "../../components/Panel.js";
import { Resource } from "../../components/Resource.js";
import { useLive } from "../../hooks/useLive.js";
import { formatCount } from "../../lib/format.js";
import { buildHref, useLocation } from "../../lib/router.js";
import { CreateDialog } from "../sandboxes/CreateDialog.js";
import { NoSandboxes } from "../sandboxes/NoSandboxes.js";
import { ReviewPanel } from "./ReviewPanel.js";
import { SandboxCard } from "./SandboxCard.js";
import { TaskPanel } from "./TaskPanel.js";

const maxCards = 12;

/** What each running sandbox is doing, and what waits for a person. */
export function OverviewPage() {
  const [isCreating, setIsCreating] = useState(false);
  const { params } = useLocation();
  const running = useLive("GET /search/sandboxes", { state: "running", limit: maxCards });
  const currentBoard = useLive("GET /boards", {}).data?.current;
  const board = params.board ?? currentBoard;
  /** @param {Schema<"SandboxMatches">} matches */
  const renderCards = ({ sandboxes, total, state_counts: stateCounts }) => {
    const idleCount = Object.entries(stateCounts).reduce((sum, [state, count]) => (state === "removed" ? sum : sum + count), -total);
    if (total + idleCount === 0) return h(NoSandboxes, { onCreate: () => setIsCreating(true) });
    if (total === 0) {
      return h(Panel, null, h(EmptyState, { title: "Nothing is running", icon: "box" },
        h("a", { href: buildHref("sandboxes") }, `Show ${formatCount(idleCount, "sandbox")}`)));
    }
    // The server picks the most recently used. They are shown by name, so that they do not move with each command.
    const cards = sandboxes.toSorted((a, b) => a.name.localeCompare(b.name))
      .map((sandbox) => h(SandboxCard, { key: sandbox.name, sandbox }));
    return [
      h("div", { class: "sandbox-cards" }, cards),
      total > maxCards && h("a", { href: buildHref("sandboxes", { state: "running" }) },
        `Show all ${formatCount(total, "running sandbox")}`),
    ];
  };
  const counts = Object.entries(running.data?.state_counts ?? {}).filter(([state]) => state !== "removed");
  const badge = h("div", { class: "row state-counts" }, counts.toSorted((a, b) => Number(b[0] === "running") - Number(a[0] === "running"))
    .map(([state, count]) => h("a", { class: "chip", href: buildHref("sandboxes", { state }) }, `${count.toLocaleString("en")} ${state}`)));
  const createButton = h(Button, { variant: "primary", icon: "plus", shortcut: "n", onClick: () => setIsCreating(true) }, "New sandbox");
  return h(Page, { title: "Overview", badge, actions: createButton },
    h("div", { class: "overview" },
      h("div", { class: "stack" }, h(Resource, { state: running, render: renderCards })),
      h("div", { class: "stack" },
        h(ReviewPanel, null),
        board && h(TaskPanel, { board, status: "blocked", title: "Blocked tasks" }),
        board && h(TaskPanel, { board, status: "running", title: "Running tasks" }))),
    isCreating && h(CreateDialog, { onClose: () => setIsCreating(false) }));
}
