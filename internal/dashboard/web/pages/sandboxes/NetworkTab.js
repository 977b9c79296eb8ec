import { h } from "preact";
import { BoundedList } from "../../components/BoundedList.js";
import { Button } from "../../components/Button.js";
import { EmptyState } from "../../components/EmptyState.js";
import { Panel } from "../../components/Panel.js";
import { RelativeTime } from "../../components/RelativeTime.js";
import { Resource } from "../../components/Resource.js";
import { useLive } from "../../hooks/useLive.js";
import { callAPI } from "../../lib/api.js";
import { formatCount } from "../../lib/format.js";
import { showToast } from "../../lib/toasts.js";
import { buildSandboxHref, getAddress } from "./address.js";
import { NetworkPolicy } from "./NetworkPolicy.js";

/** @param {{sandbox: Schema<"Sandbox">}} props */
export function NetworkTab({ sandbox }) {
  const address = getAddress(sandbox);
  const state = useLive("GET /sandboxes/{task}/network", address);
  /** @param {string} target */
  const approveTarget = async (target) => {
    await callAPI("POST /sandboxes/{task}/network/approve", address, { target });
    showToast(`This sandbox can reach ${target}.`);
  };
  /** @param {Schema<"RefusedTarget">} refusal */
  const renderRefusal = ({ target, reason, count, time }) => h("div", { key: target, class: "list-row refusal" },
    h("div", { class: "list-text" },
      h("code", null, target),
      h("small", null, `Refused because ${reason} · ${formatCount(count, "time")} · `, h(RelativeTime, { time }))),
    h(Button, { small: true, title: `Allow ${target} for this sandbox`, onClick: () => approveTarget(target) }, "Allow"));
  const historyLink = h("a", { href: buildSandboxHref(sandbox, { tab: "audit", kind: "network" }) }, "History");
  /** @param {Schema<"NetworkInfo">} network */
  const renderNetwork = (network) => h("div", { class: "two-columns" },
    h(Panel, { title: "Refused connections", actions: historyLink }, network.refused.length > 0
      // The order is by name, so that a retry does not move another host under the pointer.
      ? h(BoundedList, { items: network.refused.toSorted((a, b) => a.target.localeCompare(b.target)), limit: 25, render: renderRefusal })
      : h(EmptyState, { title: "Nothing was refused", icon: "check" },
        "A host that the policy blocks appears here, where you can allow it.")),
    h(NetworkPolicy, { sandbox, network }));
  return h(Resource, { state, render: renderNetwork });
}
