import { h } from "preact";
import { Badge } from "../../components/Badge.js";
import { BoundedList } from "../../components/BoundedList.js";
import { Button } from "../../components/Button.js";
import { Panel } from "../../components/Panel.js";
import { callAPI } from "../../lib/api.js";
import { getAddress } from "./address.js";

/** @type {Record<string, string | undefined>} */
const policyDescriptions = {
  open: "This sandbox can reach any public host. Private addresses and this machine need an entry.",
  allowlist: "This sandbox can reach only the allowed hosts.",
  none: "This sandbox has no network.",
};

/** @param {{sandbox: Schema<"Sandbox">, network: Schema<"NetworkInfo">}} props */
export function NetworkPolicy({ sandbox, network }) {
  const address = getAddress(sandbox);
  /** @type {(isAllowed: boolean) => (entry: string) => Children} */
  const createEntryRenderer = (isAllowed) => (entry) => h("div", { key: `${isAllowed} ${entry}`, class: "list-row" },
    h(Badge, { label: isAllowed ? "allowed" : "denied", tone: isAllowed ? "green" : "red" }),
    h("code", { class: "list-text" }, entry),
    h(Button, {
      small: true, variant: "quiet",
      onClick: () => callAPI(`POST /sandboxes/{task}/network/${isAllowed ? "deny" : "allow"}`, address, { entries: [entry] }),
    }, isAllowed ? "Deny" : "Allow"));
  return h(Panel, { title: ["Policy", h("span", { class: "chip" }, network.policy)] },
    h("p", { class: "panel-note" }, policyDescriptions[network.policy]),
    h(BoundedList, { items: network.allowed, limit: 15, render: createEntryRenderer(true) }),
    h(BoundedList, { items: network.denied, limit: 15, render: createEntryRenderer(false) }),
    Object.entries(network.secrets).map(([name, hosts]) => h("div", { key: name, class: "list-row" },
      h(Badge, { label: "secret", tone: "purple" }), h("code", { class: "list-text" }, `${name} is sent only to ${hosts.join(", ")}`))));
}
