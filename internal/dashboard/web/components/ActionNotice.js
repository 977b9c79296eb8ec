import { h } from "preact";
import { Button } from "./Button.js";
import { Notice } from "./Notice.js";

/**
 * A Notice with a button that resolves it.
 * @param {{tone: Tone, label: string, onClick: () => unknown, children?: Children}} props
 */
export function ActionNotice({ tone, label, onClick, children }) {
  return h(Notice, { tone }, h("div", { class: "action-notice" }, h("div", null, children), h(Button, { small: true, onClick }, label)));
}
