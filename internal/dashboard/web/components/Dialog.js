import { h } from "preact";
import { useId, useLayoutEffect, useRef } from "preact/hooks";
import { Button } from "./Button.js";

/**
 * A modal dialog, open while it is rendered. Escape and its button close it; a click outside does not.
 * @param {{title: string, onClose: () => void, wide?: boolean, children?: Children}} props
 */
export function Dialog({ title, onClose, wide, children }) {
  const dialogRef = useRef(/** @type {HTMLDialogElement | null} */ (null));
  const titleID = useId();
  useLayoutEffect(() => {
    const dialog = dialogRef.current;
    const opener = document.activeElement;
    dialog?.showModal();
    /** @type {HTMLElement | null | undefined} */ (dialog?.querySelector(".field :is(input, textarea, select)"))?.focus();
    return () => queueMicrotask(() => opener instanceof HTMLElement && document.activeElement === document.body && opener.focus());
  }, []);
  return h("dialog", { ref: dialogRef, class: wide ? "dialog wide" : "dialog", "aria-labelledby": titleID, onClose },
    h("header", null, h("h2", { id: titleID }, title), h(Button, { variant: "quiet", icon: "close", title: "Close", onClick: onClose })),
    h("div", { class: "dialog-body" }, children));
}
