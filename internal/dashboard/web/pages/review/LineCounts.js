import { h } from "preact";

/** @param {{files: Schema<"ProjectChange">[]}} props */
export function LineCounts({ files }) {
  const addedCount = files.reduce((sum, file) => sum + file.added_lines, 0);
  const deletedCount = files.reduce((sum, file) => sum + file.deleted_lines, 0);
  return h("span", { class: "line-counts" },
    addedCount > 0 && h("ins", null, `+${addedCount.toLocaleString("en")}`),
    deletedCount > 0 && h("del", null, `−${deletedCount.toLocaleString("en")}`));
}
