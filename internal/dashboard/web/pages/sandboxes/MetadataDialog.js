import { h } from "preact";
import { FormDialog } from "../../components/FormDialog.js";
import { useDraft } from "../../hooks/useDraft.js";
import { callAPI } from "../../lib/api.js";
import { getAddress } from "./address.js";
import { formatLabels, parseLabels } from "./labels.js";
import { MetadataFields } from "./MetadataFields.js";

/** @param {{sandbox: Schema<"Sandbox">, onClose: () => void}} props */
export function MetadataDialog({ sandbox, onClose }) {
  // A label that one line cannot hold exactly is not shown, and stays as it is.
  const editable = Object.fromEntries(Object.entries(sandbox.labels ?? {}).filter((pair) =>
    pair.every((text) => text === text.trim() && !/[\r\n]/.test(text))));
  const [draft, updateDraft, clearDraft] = useDraft(`metadata/${sandbox.name}`, { labels: formatLabels(editable), ttl: "" });
  const saveMetadata = async () => {
    const labels = parseLabels(draft.labels);
    await callAPI("PATCH /sandboxes/{task}", getAddress(sandbox), {
      labels, remove_labels: Object.keys(editable).filter((key) => !Object.hasOwn(labels, key)),
      ttl_seconds: draft.ttl ? Number(draft.ttl) : undefined,
    });
    clearDraft();
  };
  return h(FormDialog, { title: "Labels and expiry", submitLabel: "Save", onSubmit: saveMetadata, onClose },
    h(MetadataFields, {
      draft, updateDraft, noTTLLabel: sandbox.expires_at ? "Unchanged" : "Never", canClearTTL: Boolean(sandbox.expires_at),
      pausesAtExpiry: sandbox.on_expiry === "pause",
    }));
}
