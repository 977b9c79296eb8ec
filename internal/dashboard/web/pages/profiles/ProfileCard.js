import { h } from "preact";
import { useState } from "preact/hooks";
import { Button } from "../../components/Button.js";
import { DescriptionList } from "../../components/DescriptionList.js";
import { Notice } from "../../components/Notice.js";
import { Panel } from "../../components/Panel.js";
import { RelativeTime } from "../../components/RelativeTime.js";
import { StateBadge } from "../../components/StateBadge.js";
import { callAPI } from "../../lib/api.js";
import { buildHref } from "../../lib/router.js";
import { WorkerDialog } from "./WorkerDialog.js";

/**
 * A profile, with the buttons that control its gateway.
 * @param {{profile: Schema<"Profile">, isViewed: boolean}} props
 */
export function ProfileCard({ profile, isViewed }) {
  const { name, gateway } = profile;
  const [isChoosingAgent, setIsChoosingAgent] = useState(false);
  /** @param {"start" | "stop" | "restart"} verb */
  const controlGateway = (verb) => callAPI("POST /gateway/{verb}", { verb, profile: name });
  const isUp = gateway.alive || ["starting", "restarting"].includes(gateway.state);
  const hasWorkerCommand = profile.has_worker && !profile.worker_agent;
  /** @type {[string, Children][]} */
  const partRows = Object.entries(gateway.platforms ?? {}).map(([part, { state, address, error_message: message }]) =>
    [part === "api_server" ? "API" : part[0].toUpperCase() + part.slice(1), message || address || state]);
  const title = [h("span", { class: "truncate" }, name), isViewed && h("span", { class: "chip" }, "viewing")];
  return h("div", { class: "profile-card", "data-profile": name },
    h(Panel, { title, actions: h(StateBadge, { state: gateway.state }), padded: true },
      profile.description && h("p", { class: "muted" }, profile.description),
      [profile.error, gateway.reason].map((text) => text && h(Notice, { tone: "red" }, text)),
      h(DescriptionList, {
        rows: [
          ["Backend", profile.backend],
          ["Worker", hasWorkerCommand ? "A command on the host" : profile.worker_agent ?? "None; it runs only tasks with a command"],
          ["Secrets", profile.secrets.join(", ") || "None"],
          ["Supervisor", gateway.manager === "none" ? "None; a crash or a reboot ends the gateway" : gateway.manager],
          ["Started", gateway.alive && h(RelativeTime, { time: gateway.since })],
          ["Running tasks", gateway.alive && gateway.active_agents],
          ...partRows,
        ],
      }),
      h("div", { class: "row" },
        !isUp && h(Button, { variant: "primary", icon: "play", onClick: () => controlGateway("start") }, "Start gateway"),
        isUp && h(Button, { icon: "refresh", onClick: () => controlGateway("restart") }, "Restart"),
        isUp && h(Button, { icon: "stop", onClick: () => controlGateway("stop") }, "Stop"),
        !hasWorkerCommand && !profile.error && h(Button, { onClick: () => setIsChoosingAgent(true) }, "Choose agent"),
        h("a", { class: "button quiet", href: buildHref("logs", { profile: name }) }, "Logs"))),
    isChoosingAgent && h(WorkerDialog, { profile: name, onClose: () => setIsChoosingAgent(false) }));
}
