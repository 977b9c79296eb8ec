import { h } from "preact";
import { Button } from "../../components/Button.js";
import { callAPI } from "../../lib/api.js";
import { getAddress } from "./address.js";

/** @param {{sandbox: Schema<"Sandbox">}} props */
export function StartButton({ sandbox }) {
  const startSandbox = () => callAPI("POST /sandboxes/{task}/resume", getAddress(sandbox));
  return h(Button, { variant: "primary", icon: "play", onClick: startSandbox }, sandbox.state === "paused" ? "Resume" : "Start");
}
