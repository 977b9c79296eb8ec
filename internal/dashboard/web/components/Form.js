import { h } from "preact";
import { useState } from "preact/hooks";
import { useAction } from "../hooks/useAction.js";
import { describeError } from "../lib/toasts.js";
import { Button } from "./Button.js";
import { Notice } from "./Notice.js";

/**
 * A form that submits once at a time, also with Ctrl+Enter. If onSubmit fails, it shows the error and keeps the input.
 * @param {{
 *   onSubmit: () => unknown, submitLabel: string, onCancel?: () => void, danger?: boolean, disabled?: boolean, inline?: boolean,
 *   children?: Children,
 * }} props
 */
export function Form({ onSubmit, submitLabel, onCancel, danger, disabled, inline, children }) {
  const [errorText, setErrorText] = useState("");
  const [runAction, isPending] = useAction((error) => setErrorText(describeError(error)));
  /** @param {SubmitEvent} event */
  const handleSubmit = (event) => {
    event.preventDefault();
    event.stopPropagation();
    if (disabled) return;
    setErrorText("");
    runAction(onSubmit);
  };
  /** @param {KeyboardEvent} event */
  const handleKeyDown = (event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    /** @type {HTMLFormElement} */ (event.currentTarget).requestSubmit();
  };
  const variant = danger ? "danger" : inline ? undefined : "primary";
  return h("form", { class: inline ? "form inline" : "form", onSubmit: handleSubmit, onKeyDown: handleKeyDown },
    children,
    errorText && h(Notice, { tone: "red" }, errorText),
    h("footer", null,
      onCancel && h(Button, { onClick: onCancel }, "Cancel"),
      h(Button, { type: "submit", variant, disabled, busy: isPending }, submitLabel)));
}
