import { h } from "preact";
import { EmptyState } from "../../components/EmptyState.js";
import { Panel } from "../../components/Panel.js";
import { StartButton } from "./StartButton.js";

/**
 * Takes the place of a tab that needs a running sandbox.
 * @param {{sandbox: Schema<"Sandbox">, subject: string}} props
 */
export function NotRunning({ sandbox, subject }) {
  const isPaused = sandbox.state === "paused";
  return h(Panel, null, h(EmptyState, { title: `This sandbox is ${sandbox.state}`, icon: isPaused ? "pause" : "stop" },
    h("p", null, `${isPaused ? "Resume" : "Start"} it to see its ${subject}. Viewing a sandbox never starts it.`),
    h(StartButton, { sandbox })));
}
