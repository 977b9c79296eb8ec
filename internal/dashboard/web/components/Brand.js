import { h } from "preact";

export function Brand() {
  return h("div", { class: "brand" }, h("span", { class: "logo" }), h("span", null, "Berth"));
}
