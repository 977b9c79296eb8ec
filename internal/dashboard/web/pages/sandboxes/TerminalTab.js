import { h } from "preact";
import { useState } from "preact/hooks";
import { Button } from "../../components/Button.js";
import { EmptyState } from "../../components/EmptyState.js";
import { Icon } from "../../components/Icon.js";
import { Panel } from "../../components/Panel.js";
import { RelativeTime } from "../../components/RelativeTime.js";
import { getAddress } from "./address.js";
import { describeCommand } from "./commands.js";
import { TerminalView } from "./TerminalView.js";

/**
 * Opens nothing unasked: a shell counts as a use of the sandbox, and attaching to a job disconnects its previous client.
 * @param {{sandbox: Schema<"Sandbox">, runningJobs: Schema<"Job">[], isVisible: boolean}} props
 */
export function TerminalTab({ sandbox, runningJobs, isVisible }) {
  const [session, setSession] = useState(/** @type {{job?: Schema<"Job">} | null} */ (null));
  if (session) {
    const isJobDetached = runningJobs.some((job) => job.id === session.job?.id && !job.attached);
    return h(TerminalView, { address: getAddress(sandbox), job: session.job, isJobDetached, isVisible, onClose: () => setSession(null) });
  }
  if (!isVisible) return null;
  const attachable = runningJobs.filter((job) => job.attachable);
  const shellButton = h(Button, { variant: attachable.length > 0 ? undefined : "primary", icon: "plus", onClick: () => setSession({}) },
    "New shell");
  if (attachable.length === 0) {
    return h(Panel, null, h(EmptyState, { title: "No terminal is open", icon: "terminal" },
      h("p", null, "A new shell starts from the default shell's directory and variables. An agent that ",
        h("code", null, "berth run"), " has started appears here too."),
      shellButton));
  }
  return h(Panel, { title: "Running terminals", actions: shellButton }, attachable.map((job) => h("div", { key: job.id, class: "list-row" },
    h(Icon, { name: "terminal" }),
    h("div", { class: "list-text" },
      h("code", { class: "truncate" }, describeCommand(job.command)),
      h("small", null, "Started ", h(RelativeTime, { time: job.started }), job.attached && " · Attaching disconnects its current client")),
    h(Button, { variant: "primary", onClick: () => setSession({ job }) }, job.attached ? "Take over" : "Attach"))));
}
