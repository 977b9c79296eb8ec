import { h } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { useStore } from "../hooks/useStore.js";
import { dismissToast, toastStore } from "../lib/toasts.js";
import { Button } from "./Button.js";
import { Icon } from "./Icon.js";

export function Toasts() {
  const toasts = useStore(toastStore);
  const listRef = useRef(/** @type {HTMLElement | null} */ (null));
  useLayoutEffect(() => { // showing the popover again puts it above any open dialog
    listRef.current?.togglePopover(false);
    listRef.current?.togglePopover(toasts.length > 0);
  }, [toasts]);
  return h("div", { class: "toasts", ref: listRef, popover: "manual", role: "status" }, toasts.map(({ id, text, isError }) =>
    h("div", { key: id, class: "toast", "data-tone": isError ? "red" : "green" },
      h(Icon, { name: isError ? "alert" : "check" }), h("span", null, text),
      h(Button, { variant: "quiet", small: true, icon: "close", title: "Dismiss", onClick: () => dismissToast(id) }))));
}
