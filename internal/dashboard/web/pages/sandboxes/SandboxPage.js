import { h } from "preact";
import { EmptyState } from "../../components/EmptyState.js";
import { Page } from "../../components/Page.js";
import { Panel } from "../../components/Panel.js";
import { Resource } from "../../components/Resource.js";
import { StateBadge } from "../../components/StateBadge.js";
import { useLive } from "../../hooks/useLive.js";
import { buildHref, useLocation } from "../../lib/router.js";
import { SandboxActions } from "./SandboxActions.js";
import { SandboxTabs } from "./SandboxTabs.js";

export function SandboxPage() {
  const { task = "", mount, tab = "summary" } = useLocation().params;
  const state = useLive("GET /sandboxes/{task}", { task, mount });
  const sandbox = state.data;
  const breadcrumb = { label: "Sandboxes", href: buildHref("sandboxes") };
  if (state.error?.code === "no_sandbox") {
    return h(Page, { title: task, breadcrumb }, h(Panel, null, h(EmptyState, { title: "This sandbox does not exist", icon: "trash" },
      h("p", null, "It was removed or has expired, or it belongs to another profile."),
      h("a", { class: "button", href: breadcrumb.href }, "Show all sandboxes"))));
  }
  return h(Page, {
    title: task, breadcrumb, fill: ["jobs", "terminal", "changes"].includes(tab),
    badge: sandbox && h(StateBadge, { state: sandbox.state }), actions: sandbox && h(SandboxActions, { key: sandbox.name, sandbox }),
  }, h(Resource, { state, render: () => sandbox && h(SandboxTabs, { key: sandbox.name, sandbox, tab }) }));
}
