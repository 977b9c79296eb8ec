import { h } from "preact";
import { Button } from "../../components/Button.js";
import { EmptyState } from "../../components/EmptyState.js";
import { Panel } from "../../components/Panel.js";
import { buildHref } from "../../lib/router.js";

/** @param {{onCreate: () => void}} props */
export function NoSandboxes({ onCreate }) {
  return h(Panel, null, h(EmptyState, { title: "No sandboxes yet", icon: "box" },
    h("p", null, "A sandbox appears when you or an agent first runs something. To start an agent on a copy of a project, run this in it:"),
    h("pre", null, "berth run claude"),
    h("div", { class: "row" },
      h("a", { class: "button", href: buildHref("board") }, "Give an agent a task"),
      h(Button, { onClick: onCreate }, "Create a sandbox"))));
}
