import { h } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { Icon } from "./Icon.js";

const debounceMs = 150;

/**
 * A search box that calls onChange when typing pauses. The key / focuses it.
 * @param {{value: string, onChange: (value: string) => void, label: string}} props
 */
export function SearchInput({ value, onChange, label }) {
  const [pendingText, setPendingText] = useState(/** @type {string | null} */ (null));
  const timerRef = useRef(0);
  useEffect(() => () => clearTimeout(timerRef.current), []);
  /** @param {Event} event */
  const onInput = (event) => {
    const text = /** @type {HTMLInputElement} */ (event.currentTarget).value;
    setPendingText(text);
    clearTimeout(timerRef.current);
    timerRef.current = setTimeout(() => {
      onChange(text);
      setPendingText(null);
    }, debounceMs);
  };
  return h("span", { class: "search" }, h(Icon, { name: "search" }),
    h("input", {
      type: "search", value: pendingText ?? value, placeholder: label, "aria-label": label, "aria-keyshortcuts": "/", onInput,
    }));
}
