import { Fragment, h } from "preact";
import { useState } from "preact/hooks";
import { Button } from "../../components/Button.js";
import { FormDialog } from "../../components/FormDialog.js";
import { PathList } from "./PathList.js";

/**
 * Applies or merges files. It asks first if programs on the host act on any of them.
 * @param {{label: string, files: Schema<"ProjectChange">[], disabled?: boolean, onAccept: () => Promise<void>}} props
 */
export function AcceptButton({ label, files, disabled, onAccept }) {
  const [isConfirming, setIsConfirming] = useState(false);
  const entries = files.filter((file) => file.warning).map((file) => ({ path: file.path, reason: file.warning }));
  const closeDialog = () => setIsConfirming(false);
  const onClick = entries.length > 0 ? () => setIsConfirming(true) : onAccept;
  return h(Fragment, null,
    h(Button, { variant: "primary", icon: "merge", disabled, onClick }, label),
    isConfirming && h(FormDialog, { title: "Have you read these files?", submitLabel: label, onSubmit: onAccept, onClose: closeDialog },
      h("p", null, "Programs outside the sandbox act on them by themselves, so they can run code on your machine or in your CI."),
      h(PathList, { entries, onNavigate: closeDialog })));
}
