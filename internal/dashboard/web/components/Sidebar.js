import { h } from "preact";
import { useState } from "preact/hooks";
import { buildHref, navigate, useLocation } from "../lib/router.js";
import { getToken, signOut } from "../lib/session.js";
import { toggleTheme } from "../lib/theme.js";
import { pages } from "../pages/index.js";
import { Brand } from "./Brand.js";
import { Button } from "./Button.js";
import { Icon } from "./Icon.js";
import { SelectField } from "./SelectField.js";
import { ShortcutsDialog } from "./ShortcutsDialog.js";

/** @param {{profileNames: string[]}} props */
export function Sidebar({ profileNames }) {
  const { page, params } = useLocation();
  const [isShowingShortcuts, setIsShowingShortcuts] = useState(false);
  const section = pages.find(({ name }) => name === page)?.parent ?? page;
  const profile = params.profile ?? "";
  const options = [...new Set([...profileNames, profile])].map((name) => ({ value: name, label: name }));
  const links = pages.filter(({ parent }) => !parent).map(({ name, label, icon }, index) => h("a", {
    key: name, href: buildHref(name, { board: params.board }), "aria-current": name === section ? "page" : undefined,
    "aria-keyshortcuts": String(index + 1),
  }, icon && h(Icon, { name: icon }), h("span", null, label), h("kbd", null, index + 1)));
  const showShortcuts = () => setIsShowingShortcuts(true);
  return h("aside", { class: "sidebar" },
    h(Brand, null),
    h("nav", { "aria-label": "Pages" }, links),
    h("div", { class: "sidebar-footer" },
      h(SelectField, {
        label: "Profile", name: "profile", value: profile, options, onChange: (name) => navigate(section, { profile: name }),
      }),
      h("div", { class: "row" },
        h(Button, { variant: "quiet", icon: "theme", title: "Switch the theme", repeatable: true, onClick: toggleTheme }),
        h(Button, { variant: "quiet", icon: "keyboard", title: "Keyboard shortcuts", shortcut: "?", onClick: showShortcuts }),
        getToken() && h(Button, { variant: "quiet", icon: "sign-out", title: "Sign out", onClick: signOut }))),
    isShowingShortcuts && h(ShortcutsDialog, { onClose: () => setIsShowingShortcuts(false) }));
}
