import { h } from "preact";

/** @param {{label: string, tone?: Tone}} props */
export function Badge({ label, tone = "neutral" }) {
  return h("span", { class: "badge", "data-tone": tone }, label);
}
