import { h } from "preact";

/** @param {{tone?: Tone, children?: Children}} props */
export function Notice({ tone = "neutral", children }) {
  return h("div", { class: "notice", "data-tone": tone, role: tone === "red" ? "alert" : undefined }, children);
}
