import { Fragment, h } from "preact";

/** Control characters other than tab, and those that are invisible or reorder text. */
const hiddenPattern = /((?!\t)[\p{Cc}\p{Cf}\p{Zl}\p{Zp}])/u;

/**
 * Renders code or a path with its hidden characters spelled out, so that it cannot read as something that it is not.
 * @param {{text: string}} props
 */
export function LiteralText({ text }) {
  return h(Fragment, null, text.split(hiddenPattern).map((part, index) => {
    if (index % 2 === 0) return part;
    const codePoint = `U+${part.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}`;
    return h("span", { class: "hidden-character", "data-tone": part === "\r" ? "neutral" : "amber" }, part === "\r" ? "CR" : codePoint);
  }));
}
