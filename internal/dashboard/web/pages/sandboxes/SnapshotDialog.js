import { h } from "preact";
import { FormDialog } from "../../components/FormDialog.js";
import { TextField } from "../../components/TextField.js";
import { useDraft } from "../../hooks/useDraft.js";
import { callAPI } from "../../lib/api.js";
import { navigate } from "../../lib/router.js";
import { showToast } from "../../lib/toasts.js";
import { getAddress } from "./address.js";

/** @param {{sandbox: Schema<"Sandbox">, onClose: () => void}} props */
export function SnapshotDialog({ sandbox, onClose }) {
  const [draft, updateDraft, clearDraft] = useDraft(`snapshot/${sandbox.name}`, { name: "" });
  const saveSnapshot = async () => {
    const { excluded_mounts: excluded = [] } = await callAPI("POST /sandboxes/{task}/snapshots", getAddress(sandbox), draft);
    showToast(`Saved ${draft.name}${excluded.length > 0 ? `, without ${excluded.map(({ source }) => source).join(", ")}` : ""}.`);
    clearDraft();
    navigate("sandbox", { ...getAddress(sandbox), tab: "snapshots" });
  };
  const hasMounts = (sandbox.mount && !sandbox.copied) || sandbox.volumes?.length;
  return h(FormDialog, { title: "Save a snapshot", submitLabel: "Save", onSubmit: saveSnapshot, onClose },
    h("p", { class: "muted" }, "You can restore or fork it later.", hasMounts ? " It omits the directories mounted from the host." : ""),
    h(TextField, {
      label: "Name", name: "name", required: true, placeholder: "before-upgrade",
      value: draft.name, onChange: (name) => updateDraft({ name }),
    }));
}
