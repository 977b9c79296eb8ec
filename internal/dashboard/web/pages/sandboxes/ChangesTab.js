import { h } from "preact";
import { SandboxReview } from "../review/SandboxReview.js";

/** @param {{sandbox: Schema<"Sandbox">}} props */
export function ChangesTab({ sandbox }) {
  return h(SandboxReview, { task: sandbox.task, mount: sandbox.mount ?? "" });
}
