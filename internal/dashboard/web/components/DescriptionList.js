import { Fragment, h } from "preact";

/**
 * A list of labels and values. A row with an empty value is omitted.
 * @param {{rows: [string, Children][]}} props
 */
export function DescriptionList({ rows }) {
  return h("dl", { class: "description-list" }, rows.filter(([, value]) => value || value === 0).map(([label, value]) =>
    h(Fragment, { key: label }, h("dt", null, label), h("dd", null, value))));
}
