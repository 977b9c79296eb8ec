import { h } from "preact";

/**
 * A column's class may be "numeric", "shrink", "primary" (which takes the spare width) or "optional" (hidden on a phone).
 * @template Row
 * @typedef {{title: Children, render: (row: Row) => Children, class?: string}} Column
 */

/**
 * @template Row
 * @param {{columns: Column<Row>[], rows: Row[], getKey: (row: Row, index: number) => string | number}} props
 */
export function Table({ columns, rows, getKey }) {
  return h("div", { class: "table" }, h("table", null,
    h("thead", null, h("tr", null, columns.map((column) => h("th", { class: column.class, scope: "col" }, column.title)))),
    h("tbody", null, rows.map((row, index) =>
      h("tr", { key: getKey(row, index) }, columns.map((column) => h("td", { class: column.class }, column.render(row))))))));
}
