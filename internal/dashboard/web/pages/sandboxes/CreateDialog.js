import { h } from "preact";
import { FormDialog } from "../../components/FormDialog.js";
import { SelectField } from "../../components/SelectField.js";
import { TextField } from "../../components/TextField.js";
import { useDraft } from "../../hooks/useDraft.js";
import { useRequest } from "../../hooks/useRequest.js";
import { callAPI } from "../../lib/api.js";
import { navigate } from "../../lib/router.js";
import { getAddress } from "./address.js";
import { parseLabels } from "./labels.js";
import { MetadataFields } from "./MetadataFields.js";

const sourceOptions = [{ value: "image", label: "An image" }, { value: "snapshot", label: "A snapshot" }];
const networkOptions = [
  { value: "", label: "Default" }, { value: "allowlist", label: "Allowlist" }, { value: "none", label: "None" },
];

/** @param {{onClose: () => void}} props */
export function CreateDialog({ onClose }) {
  const [draft, updateDraft, clearDraft] = useDraft("new-sandbox", {
    task: "", source: "image", image: "", snapshot: "", network: "", labels: "", ttl: "",
  });
  const isFromSnapshot = draft.source === "snapshot";
  const images = useRequest((signal) => callAPI("GET /images", {}, undefined, signal), []);
  const catalog = useRequest(async (signal) => isFromSnapshot && callAPI("GET /search/snapshots", {}, undefined, signal), [isFromSnapshot]);
  const snapshotOptions = (catalog.data ? catalog.data.snapshots : []).map(({ task, mount, name }) => ({
    value: JSON.stringify({ task, mount, name }), label: `${task}: ${name}${mount ? ` (${mount})` : ""}`,
  }));
  const snapshot = (snapshotOptions.find(({ value }) => value === draft.snapshot) ?? snapshotOptions[0])?.value ?? "";

  const createSandbox = async () => {
    const network = /** @type {Schema<"NewSandbox">["network"]} */ (draft.network || undefined);
    const settings = { task: draft.task, network, labels: parseLabels(draft.labels), ttl_seconds: Number(draft.ttl) || undefined };
    const source = isFromSnapshot && JSON.parse(snapshot);
    const created = source
      ? await callAPI("POST /sandboxes/{task}/fork", getAddress(source), { ...settings, snapshot: source.name })
      : await callAPI("POST /sandboxes", {}, { ...settings, image: draft.image.trim() });
    clearDraft();
    navigate("sandbox", { ...getAddress(created) });
  };
  const snapshotHint = catalog.error?.message ?? (catalog.data && !snapshot && "No sandbox of this profile has a snapshot.");
  const disabled = isFromSnapshot && !snapshot;
  return h(FormDialog, { title: "New sandbox", submitLabel: "Create", disabled, onSubmit: createSandbox, onClose },
    h(TextField, {
      label: "Task", name: "task", required: true, hint: "Any name. Commands select it with --task.",
      value: draft.task, onChange: (task) => updateDraft({ task }),
    }),
    h("div", { class: "field-grid" },
      h(SelectField, {
        label: "Start from", name: "source", options: sourceOptions, value: draft.source, onChange: (source) => updateDraft({ source }),
      }),
      h(SelectField, {
        label: "Network", name: "network", options: networkOptions, value: draft.network, onChange: (network) => updateDraft({ network }),
      })),
    isFromSnapshot
      ? h(SelectField, {
        label: "Snapshot", name: "snapshot", options: snapshotOptions, hint: snapshotHint,
        value: snapshot, onChange: (value) => updateDraft({ snapshot: value }),
      })
      : h(TextField, {
        label: "Image", name: "image", placeholder: "python:3.13", hint: "Leave it empty for the profile's backend and image.",
        suggestions: images.data?.images.map(({ name }) => name), value: draft.image, onChange: (image) => updateDraft({ image }),
      }),
    h(MetadataFields, { draft, updateDraft, noTTLLabel: "Never" }));
}
