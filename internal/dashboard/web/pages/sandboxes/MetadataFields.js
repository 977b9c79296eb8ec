import { Fragment, h } from "preact";
import { SelectField } from "../../components/SelectField.js";
import { TextField } from "../../components/TextField.js";

const ttlOptions = [
  { value: "3600", label: "In 1 hour" }, { value: "28800", label: "In 8 hours" }, { value: "86400", label: "In 1 day" },
  { value: "604800", label: "In 7 days" },
];

/**
 * The labels and the TTL of a sandbox. noTTLLabel describes an empty TTL.
 * @param {{
 *   draft: {labels: string, ttl: string}, updateDraft: (patch: {labels?: string, ttl?: string}) => void, noTTLLabel: string,
 *   canClearTTL?: boolean, pausesAtExpiry?: boolean,
 * }} props
 */
export function MetadataFields({ draft, updateDraft, noTTLLabel, canClearTTL, pausesAtExpiry }) {
  const options = [{ value: "", label: noTTLLabel }, ...(canClearTTL ? [{ value: "0", label: "Never" }] : []), ...ttlOptions];
  const ttlHint = Number(draft.ttl) > 0 && (pausesAtExpiry ? "It is then paused." : "It is then removed, with its files.");
  return h(Fragment, null,
    h(TextField, {
      label: "Labels", name: "labels", multiline: true, rows: 2, mono: true, placeholder: "team=search",
      hint: "One KEY=VALUE on each line.",
      value: draft.labels, onChange: (labels) => updateDraft({ labels }),
    }),
    h(SelectField, { label: "Expires", name: "ttl", options, hint: ttlHint, value: draft.ttl, onChange: (ttl) => updateDraft({ ttl }) }));
}
