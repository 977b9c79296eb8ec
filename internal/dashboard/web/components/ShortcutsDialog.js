import { h } from "preact";
import { Dialog } from "./Dialog.js";
import { DescriptionList } from "./DescriptionList.js";

/** @param {{onClose: () => void}} props */
export function ShortcutsDialog({ onClose }) {
  return h(Dialog, { title: "Keyboard shortcuts", onClose }, h(DescriptionList, {
    rows: [
      ["1 – 9", "Go to a page"], ["n", "New sandbox or task"], ["/", "Search"], ["Ctrl+Enter", "Submit a form"],
      ["Shift+Escape", "Leave the terminal"], ["Escape", "Close a dialog"], ["?", "Show this list"],
    ],
  }));
}
