import { h } from "preact";
import { FormDialog } from "../../components/FormDialog.js";
import { TextField } from "../../components/TextField.js";
import { useDraft } from "../../hooks/useDraft.js";
import { callAPI } from "../../lib/api.js";
import { navigate } from "../../lib/router.js";
import { getAddress } from "./address.js";
import { parseLabels } from "./labels.js";
import { MetadataFields } from "./MetadataFields.js";

/** @param {{sandbox: SandboxAddress, snapshot?: string, onClose: () => void}} props */
export function ForkDialog({ sandbox, snapshot, onClose }) {
  const address = getAddress(sandbox);
  const [draft, updateDraft, clearDraft] = useDraft(`fork/${JSON.stringify(address)}`, { task: "", count: "1", labels: "", ttl: "" });
  const count = Number(draft.count);
  const forkSandbox = async () => {
    const request = { task: draft.task, snapshot, labels: parseLabels(draft.labels), ttl_seconds: Number(draft.ttl) || undefined };
    if (count === 1) {
      navigate("sandbox", { ...getAddress(await callAPI("POST /sandboxes/{task}/fork", address, request)) });
    } else {
      await callAPI("POST /sandboxes/{task}/forks", address, { ...request, count });
      navigate("sandbox", { ...address, tab: "snapshots" });
    }
    clearDraft();
  };
  const title = snapshot ? `Fork the snapshot ${snapshot}` : `Fork ${sandbox.task}`;
  return h(FormDialog, { title, submitLabel: "Fork", onSubmit: forkSandbox, onClose },
    h("p", { class: "muted" }, "A fork is an independent copy, without the running processes."),
    h("div", { class: "field-grid" },
      h(TextField, {
        label: "New task", name: "task", required: true, hint: count > 1 && draft.task && `${draft.task}-1 to ${draft.task}-${count}`,
        value: draft.task, onChange: (task) => updateDraft({ task }),
      }),
      h(TextField, {
        label: "Copies", name: "count", type: "number", required: true,
        value: draft.count, onChange: (text) => updateDraft({ count: text }),
      })),
    h(MetadataFields, { draft, updateDraft, noTTLLabel: "With its source" }));
}
