import { h } from "preact";
import { useEffect, useLayoutEffect } from "preact/hooks";
import { useLive } from "../hooks/useLive.js";
import { updateParams, useLocation } from "../lib/router.js";
import { connectStream, disconnectStream } from "../lib/stream.js";
import { ConnectionBanner } from "./ConnectionBanner.js";
import { CurrentPage } from "./CurrentPage.js";
import { EmptyState } from "./EmptyState.js";
import { Sidebar } from "./Sidebar.js";

/**
 * Activates the element whose aria-keyshortcuts is the pressed key.
 * @param {KeyboardEvent} event
 */
function handleShortcut(event) {
  const isTyping = event.target instanceof Element && event.target.closest("input:not([type=checkbox]), textarea, select");
  if (isTyping || event.defaultPrevented || event.metaKey || event.ctrlKey || event.altKey || document.querySelector(":modal")) return;
  const target = document.querySelector(`[aria-keyshortcuts="${CSS.escape(event.key)}"]`);
  if (!(target instanceof HTMLElement)) return;
  event.preventDefault();
  target.focus();
  target.click();
}

/** The navigation and the current page, for a user who has signed in. It holds the event stream open. */
export function Shell() {
  const { page, params } = useLocation();
  const { data } = useLive("GET /profiles", { profile: "" });
  useLayoutEffect(() => {
    connectStream();
    document.addEventListener("keydown", handleShortcut);
    return () => {
      disconnectStream();
      document.removeEventListener("keydown", handleShortcut);
    };
  }, []);
  useEffect(() => { // so that a copied link always names its profile
    if (data && !params.profile) updateParams({ profile: data.current }, { replace: true });
  }, [data, params]);
  const profileNames = data?.profiles.map(({ name }) => name) ?? [];
  const content = profileNames.includes(params.profile ?? "")
    ? h(CurrentPage, { key: `${params.profile}/${page}`, name: page })
    : h(EmptyState, { title: `The profile ${params.profile} does not exist`, icon: "profile" },
      "It was deleted or renamed. Choose another.");
  return h("div", { class: "shell" },
    h(Sidebar, { profileNames }),
    h("main", null, h(ConnectionBanner, null), data && params.profile && content));
}
