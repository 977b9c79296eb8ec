import { h } from "preact";

/** Stroked paths in a 16 by 16 box. */
const paths = {
  alert: "M8 2 1.5 13.5h13zM8 6.5v3M8 11.5v.01",
  board: "M2 2.5h3.3v11H2zM6.4 2.5h3.3v7H6.4zM10.8 2.5H14v9h-3.2z",
  box: "M8 1.5 14 4.7v6.6L8 14.5 2 11.3V4.7zM2 4.7 8 8l6-3.3M8 8v6.5",
  camera: "M1.5 5h3l1.2-2h4.6l1.2 2h3v8.5h-13zM8 6.7a2.3 2.3 0 1 0 0 4.6 2.3 2.3 0 0 0 0-4.6",
  check: "m3 8.5 3.3 3.2L13 4.5",
  "chevron-down": "m4 6 4 4 4-4",
  "chevron-left": "m10 4-4 4 4 4",
  "chevron-right": "m6 4 4 4-4 4",
  close: "m4 4 8 8M12 4l-8 8",
  comment: "M2 3h12v8H7l-3 3v-3H2z",
  diff: "M8 2v7M4.5 5.5h7M4.5 13h7",
  directory: "M1.5 3h4.7l1.5 2h6.8v8h-13z",
  download: "M8 2v8.5M4.5 7 8 10.5 11.5 7M2.5 13.5h11",
  edit: "m2.5 13.5.7-3.2 8-8 2.5 2.5-8 8z",
  external: "M6.5 3H3v10h10V9.5M9.5 2.5h4v4M13.5 2.5l-6 6",
  file: "M3.5 1.5H9l3.5 3.5v9.5h-9zM9 1.5V5h3.5",
  fork: "M4 2v2.5a3 3 0 0 0 3 3h2a3 3 0 0 0 3-3V2M8 7.5V14",
  globe: "M8 1.5a6.5 6.5 0 1 0 0 13 6.5 6.5 0 0 0 0-13M1.5 8h13M8 1.5c-3.5 3.5-3.5 9.5 0 13 3.5-3.5 3.5-9.5 0-13",
  keyboard: "M1.5 4h13v8.5h-13zM4.5 7v.01M8 7v.01M11.5 7v.01M5.5 10h5",
  logs: "M2.5 3.5h11M2.5 6.5h8M2.5 9.5h11M2.5 12.5h6",
  merge: "M4.5 2v12M4.5 4c0 4 3 5.5 8.5 5.5M10.5 7l2.5 2.5-2.5 2.5",
  overview: "M1.5 8h3l2-5.5 3 11 2-5.5h3",
  pause: "M5.5 3v10M10.5 3v10",
  play: "M4.5 2.5v11L13 8z",
  plus: "M8 3v10M3 8h10",
  profile: "M8 2a3 3 0 1 0 0 6 3 3 0 0 0 0-6M2.5 14c.5-4.7 10.5-4.7 11 0",
  refresh: "M13.5 8a5.5 5.5 0 1 1-1.8-4.1M12.5 1.5v3h-3",
  search: "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9M10.3 10.3l3.4 3.4",
  "sign-out": "M6.5 2.5h-4v11h4M6.5 8H14M11 5l3 3-3 3",
  stop: "M3.5 3.5h9v9h-9z",
  terminal: "m2.5 4 4 4-4 4M8.5 12.5h5",
  theme: "M13.5 9.5A5.8 5.8 0 0 1 6.5 2.5a5.8 5.8 0 1 0 7 7",
  trash: "M2.5 4h11M6 4V2h4v2M4 4l.6 10h6.8L12 4",
};

/** @typedef {keyof typeof paths} IconName */

/** @param {{name: IconName}} props */
export function Icon({ name }) {
  return h("svg", { class: "icon", viewBox: "0 0 16 16", "aria-hidden": true }, h("path", { d: paths[name] }));
}
