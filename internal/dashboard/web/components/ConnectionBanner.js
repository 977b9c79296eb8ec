import { h } from "preact";
import { useStore } from "../hooks/useStore.js";
import { connectionStore, connectStream } from "../lib/stream.js";
import { Button } from "./Button.js";
import { Icon } from "./Icon.js";

export function ConnectionBanner() {
  if (useStore(connectionStore) !== "disconnected") return null;
  return h("div", { class: "connection-banner", role: "alert" },
    h(Icon, { name: "alert" }), "The connection is lost, so this page may be out of date. Reconnecting…",
    h(Button, { small: true, onClick: connectStream }, "Retry"));
}
