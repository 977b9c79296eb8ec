import { h } from "preact";
import { useAction } from "../hooks/useAction.js";
import { showError } from "../lib/toasts.js";
import { Icon } from "./Icon.js";

/**
 * A button that acts once. It ignores clicks while onClick's promise is pending, and shows a rejection as a toast.
 * It also ignores the second click of a double-click, which may land on a button that has replaced the first.
 * @param {{
 *   onClick?: () => unknown, variant?: "primary" | "danger" | "quiet", icon?: import("./Icon.js").IconName, small?: boolean,
 *   disabled?: boolean, busy?: boolean, repeatable?: boolean, type?: "button" | "submit", title?: string, shortcut?: string,
 *   children?: Children,
 * }} props With repeatable, each click of a double-click acts.
 */
export function Button({ onClick, variant, icon, small, disabled, busy, repeatable, type = "button", title, shortcut, children }) {
  const [runAction, isPending] = useAction(showError);
  /** @param {MouseEvent} event */
  const handleClick = (event) => {
    if (event.detail > 1 && !repeatable) event.preventDefault();
    else if (onClick) runAction(onClick);
  };
  return h("button", {
    class: ["button", variant, small && "small", !children && "icon-only"].filter(Boolean).join(" "),
    type, title, disabled, onClick: handleClick,
    "aria-busy": isPending || busy, "aria-label": children ? undefined : title, "aria-keyshortcuts": shortcut,
  }, icon && h(Icon, { name: icon }), children);
}
